"""Images in a registry: references, the client, logins, attachments and push."""
