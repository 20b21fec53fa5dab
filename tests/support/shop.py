"""A small web application with a log-in, SQLite and the parts that real pages have. Usage: shop.py PORT."""

import html
import os
import secrets
import sqlite3
import sys
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PAGES = {
    "/new": """<form method="post" action="/add"><table>
        <tr><th>Product</th><td><input name="name"></td></tr>
        <tr><th>Colour</th><td><select name="colour"><option value="1">red<option value="2">blue</select>
        </table><label><input type="checkbox" name="gift"> Gift</label> <button>Save</button></form>""",
    "/long": """<p style="height: 3000px">Top</p><button onclick="this.innerText = 'Reached'">Far</button>""",
    "/frame": """<p>Outside</p><iframe src="/new" style="margin: 60px; border: 9px solid; width: 400px">""",
    "/shadow": """<my-box>Slotted</my-box><script>customElements.define("my-box", class extends HTMLElement {
        constructor() { super(); this.attachShadow({mode: "open"}).innerHTML = `<input aria-label="Deep">
        <button onclick="this.previousElementSibling.value += '!'"><slot></slot></button>`; } })</script>""",
    "/popup": """<a href="/long" target="_blank">Elsewhere</a> <a href="/slow">Slow</a>
        <button onclick="window.open('/closing', '', 'width=300,height=200')">Window</button>""",
    "/closing": """<button onclick="window.close()">Shut</button>""",
    "/dialog": """<button onclick="this.after(confirm('Sure?') ? 'Yes' : 'No')">Ask</button>
        <button onclick="this.after(prompt('Name?'))">Name</button>""",
    "/files": """<a href="/report.csv">Report</a> <input id="f" type="file" aria-label="Attachment"
        onchange="files[0].text().then((text) => this.after(text))">
        <button onclick="f.click()">Choose</button>""",
    "/fetch": """<button onclick="fetch('/slow').then(() => this.after('Arrived'))">Load</button>
        <button disabled>Off</button>""",
    "/nested": """<main aria-label="Content"><a href="/new"><b>Go <i aria-label="on"></i></b></a> Sa<b>ved</b>
        <p style="visibility: hidden">Failed</p><noscript>Enable</noscript></main>""",
    "/polling": "<p>Live</p><script>(async () => { for (;;) await fetch('/slow?' + Date.now()) })()</script>",
    "/reloading": """<p>Fresh</p><script>setTimeout(() => location.reload(), 150)</script>""",
    "/slow": "<p>Late</p>",
    "/account": """<form action="/echo"><label>Confirm <input type="password" name="password"></label>
        <label>Note <input name="note"></label><button>Send</button></form>""",
}
LOG_IN = """<form method="post" action="/login"><label>User <input name="user"></label>
    <label>Password <input type="password" name="password"></label><button>Log in</button></form>"""


# With a second argument, the server keeps one connection, as a pool does.
KEPT = sqlite3.connect("shop.db", check_same_thread=False, isolation_level=None) if sys.argv[2:] else None


def query(statement, *values):
    if KEPT:
        return KEPT.execute(statement, values).fetchall()
    with closing(sqlite3.connect("shop.db")) as database, database:
        return database.execute(statement, values).fetchall()


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        given = dict(parse_qsl(url.query))
        time.sleep(0.4 * (url.path == "/slow"))
        if not query("SELECT 1 FROM sessions WHERE cookie = ?", self.headers.get("Cookie")):
            self.send(LOG_IN)
        elif url.path == "/":
            rows = "".join(f"<li>{html.escape(name)}" for (name,) in query("SELECT name FROM products"))
            self.send(f'<a href="/new">Add a product</a><ul>{rows}</ul>', menu=True)
        elif url.path == "/logout":
            query("DELETE FROM sessions")
            self.send(LOG_IN)
        elif url.path == "/echo":
            right = given.get("password") == os.environ["SHOP_PASSWORD"]
            self.send(f"<p>Right: {right}</p><p>You typed {html.escape(given['password'])}</p>", menu=True)
        elif url.path == "/link":
            self.send(f'<a href="{given["to"]}">Away</a><img src="{given["to"]}">', menu=True)
        elif url.path == "/raw":
            self.send('<a href="/">Home</a>', headers={"Content-Security-Policy": "sandbox"})
        elif url.path == "/spa":
            self.send(f'<script src="{given["from"]}"></script>', menu="menu" in given)
        elif url.path == "/report.csv":
            self.send("name,stock\nLamp,12", headers={"Content-Disposition": "attachment"})
        elif url.path in PAGES:
            self.send(PAGES[url.path], menu=True)
        else:
            self.send("Sorry", 500 if url.path == "/broken" else 404)

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        headers = {"Location": "/"}
        if self.path == "/add":
            query(
                "INSERT INTO products VALUES (?, ?, ?)", form.get("name", ""), form["colour"], "gift" in form
            )
        elif form.get("password") == os.environ["SHOP_PASSWORD"]:
            headers["Set-Cookie"] = cookie = f"session={secrets.token_hex()}"
            query("INSERT INTO sessions VALUES (?)", cookie)
        self.send("", 303, headers)

    def send(self, body, status=200, headers=(), menu=False):
        self.send_response(status)
        for name, value in {"Content-Type": "text/html; charset=utf-8", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((('<!doctype html><p><a href="/logout">Log out</a></p>' * menu) + body).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    query("CREATE TABLE IF NOT EXISTS sessions (cookie)")
    query("CREATE TABLE IF NOT EXISTS products AS SELECT 'Lamp' AS name, '1' AS colour, 0 AS gift")
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Shop).serve_forever()
