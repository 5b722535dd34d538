"""What any job needs from the machine: threads, workers, files, stored arrays and caches."""
