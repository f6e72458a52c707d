"""Images as files that Apptainer and enroot start: pull, convert, hold, prune and export."""
