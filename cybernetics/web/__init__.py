"""What every page shares: the admin site and the security headers."""
