"""Small packaged networks that look over films: how each lies, what it resembles, and any lettering."""
