"""What every stage needs from the process: compilation, threads, progress, extras."""
