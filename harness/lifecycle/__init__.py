"""One rig, many rounds, and the run that holds them. Nothing here knows the owner's socket."""
