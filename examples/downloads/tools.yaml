tools:
  - name: list
    namespace: files
    description: List a folder. The names of folders end in a slash.
    command: [./files.sh, list, "{folder}"]
    risk: read
    parameters:
      folder: {type: string, required: true, description: A full path.}
    paths: [folder]

  - name: make_folder
    namespace: files
    description: Make a folder, if it is not there.
    command: [./files.sh, make_folder, "{folder}"]
    idempotent: true
    parameters:
      folder: {type: string, required: true, description: A full path.}
    paths: [folder]

  - name: move
    namespace: files
    description: Move one file. It fails if the target exists.
    command: [./files.sh, move, "{source}", "{target}"]
    parameters:
      source: {type: string, required: true, description: The file's full path.}
      target: {type: string, required: true, description: "Its new full path, with its name."}
    paths: [source, target]
