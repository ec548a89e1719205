"""The web server: application factory, routes, security headers and runner."""
