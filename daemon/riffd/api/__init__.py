"""What commands and pages ask for: typed operations, the daemon's socket, and the client that reaches either."""
