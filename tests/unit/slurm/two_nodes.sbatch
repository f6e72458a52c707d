#!/bin/bash
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --job-name=train
#SBATCH --ntasks-per-node=1
#SBATCH --chdir=/work
#SBATCH --open-mode=append
#SBATCH --no-requeue

# a40 was sha256:d
image=/c/image.sif
k2box=/c/k2box

# At scancel or the time limit, wait for srun: it carries the tasks' last lines to this log.
trap : TERM
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    "$k2box" run --launcher torchrun "$image" -- \
    ./zipformer/train.py --lr 0.1
status=$?

if [ "$status" -ne 0 ]; then
    "$k2box" explain "$(readlink /proc/$$/fd/2)" >&2
fi
exit "$status"
