"""What an HMM system knows besides sound: phones, their states in context, and pronunciations."""
