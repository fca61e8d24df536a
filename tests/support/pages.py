import re
from html.parser import HTMLParser
from urllib.parse import unquote

_UNSENT = ("submit", "file", "checkbox", "radio")


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._textarea, self._select = {}, None, None

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        if tag == "textarea":
            self._textarea, self.values[found["name"]] = found["name"], ""
        elif tag == "select":
            self._select = found.get("name")
        elif tag == "option" and ("selected" in found or self._select not in self.values):
            self.values[self._select] = found["value"]
        elif tag == "input" and "name" in found and ("checked" in found or found.get("type") not in _UNSENT):
            self.values[found["name"]] = found.get("value", "")

    def handle_endtag(self, tag):
        if self._textarea:
            # A browser drops the first line break and sends the others as CRLF.
            self.values[self._textarea] = self.values[self._textarea].removeprefix("\n").replace("\n", "\r\n")
        self._textarea = None

    def handle_data(self, data):
        if self._textarea:
            self.values[self._textarea] += data


def form_values(html):
    """What a browser would send for the page's forms, untouched."""
    fields = _Fields()
    fields.feed(html)
    return fields.values


def offered_file(html):
    """What the page's download link holds."""
    return unquote(re.search(r'download="[^"]+" href="data:[^,]*,([^"]*)"', html)[1])
