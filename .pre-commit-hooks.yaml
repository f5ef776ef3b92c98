- id: gradpath
  name: gradpath
  description: Find PyTorch autograd crashes and silent training bugs.
  entry: gradpath check
  language: python
  types_or: [python, jupyter]
  # One run shares its work between files and uses every core itself.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
