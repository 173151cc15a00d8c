"""What writes a user's own files for them: a new project, skeletons, and drafts of specs."""
