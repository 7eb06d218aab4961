"""What every layer may use: options, errors and small utilities. Imports no torch."""
