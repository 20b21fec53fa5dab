"""Any web application in Chromium, described by settings and task files."""
