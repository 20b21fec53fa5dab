"""Roundup's classic issue tracker, filled from data.toml. Usage: tracker.py install URL, or serve PORT."""

import socketserver
import subprocess
import sys
import tomllib
from pathlib import Path
from wsgiref.simple_server import WSGIServer, make_server

import roundup.instance
from roundup.cgi.wsgi_handler import RequestDispatcher
from roundup.date import Date
from roundup.password import Password

HOME = "tracker"


class Server(socketserver.ThreadingMixIn, WSGIServer):
    daemon_threads = True


def install(url: str) -> None:
    data = tomllib.loads(Path("data.toml").read_text(encoding="utf-8"))
    settings = {
        "tracker_web": url,
        "tracker_name": "Issue tracker",
        "mail_domain": "example.invalid",
        "mail_host": "127.0.0.1",
        "mail_debug": "mail.log",  # mail goes to this file, and none is sent
        "password_pbkdf2_default_rounds": 1000,
    }
    admin = [sys.executable, "-m", "roundup.scripts.roundup_admin", "-i", HOME]
    pairs = ",".join(f"{name}={value}" for name, value in settings.items())
    subprocess.run([*admin, "install", "classic", "sqlite", pairs], check=True)
    subprocess.run([*admin, "initialise", data["password"]], check=True)

    db = roundup.instance.open(HOME).open("admin")
    db.tx_Source = "cli"
    password = Password(data["password"], config=db.config)
    for user in data["users"]:
        address = f"{user['username']}@example.invalid"
        db.user.create(**user, address=address, roles="User", password=password)
    for name in data["keywords"]:
        db.keyword.create(name=name)
    for issue in data["issues"]:
        text = issue.pop("note")
        note = db.msg.create(content=text, summary=text, author="1", date=Date("2025-01-06"))
        db.issue.create(**issue, messages=[note])
    db.commit()  # which writes the history
    # Pages say when things happened. Replay needs that to be the same in every worker's copy.
    for table in ("issue", "msg", "user", "keyword", "status", "priority"):
        db.sql(f"UPDATE _{table} SET _creation = 20250106090000 + id, _activity = 20250106090000 + id")
        db.sql(f"UPDATE {table}__journal SET date = 20250106090000 + nodeid")
    db.commit()
    db.close()


def serve(port: str) -> None:
    make_server("127.0.0.1", int(port), RequestDispatcher(HOME), Server).serve_forever()


if __name__ == "__main__":
    {"install": install, "serve": serve}[sys.argv[1]](sys.argv[2])
