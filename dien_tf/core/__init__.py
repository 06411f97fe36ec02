"""What every part uses: files, progress, ranges, the batch, devices and replicas."""
