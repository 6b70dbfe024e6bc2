"""What all training runs share: their configuration, folder, engines and epochs."""
