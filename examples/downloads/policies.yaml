policies:
  - name: look_and_make_folders
    effect: allow
    tool: [files.list, files.make_folder]
    conditions:
      role: tidier
      paths_under: ~/Downloads
    reason: An empty folder does no harm.

  - name: move_with_consent
    effect: approve
    tool: files.move
    conditions:
      role: tidier
      paths_under: ~/Downloads
    approvers: [user]
    resource_limits: {max_calls: 500, window: 1h}
    reason: The owner agrees to the moves, and can do so once for the whole run.
