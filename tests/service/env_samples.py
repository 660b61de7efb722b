"""Contents of service.env that mean to set URL. acceptance/test_systemd.py checks them against a live systemd."""

VALUE = "http://h/v1?k=1"

# Each with the value that systemd gives URL.
ACCEPTED = [
    (b"URL=http://h/v1?k=1", VALUE),
    (b"# note\r\n; URL=no\r\n\r\n \tURL = http://h/v1?k=1 \t\r\n", VALUE),
    (b"# caf\xe9, in Latin-1 \\\\\nURL=old\nURL='http://h/v1?k=1' \n", VALUE),
    (b"URL='a \\ \"b\" # $c'\n", 'a \\ "b" # $c'),
    (b'URL="a \\"b\\" \\$c \\\\ \\n # d"\n', 'a "b" $c \\ \\n # d'),
    (b"URL=a#b'c\"d$HOME\\e\\\\f\\  \n", "a#b'c\"d$HOMEe\\f "),
    ("URL=http://模型/é\n".encode(), "http://模型/é"),
    (b"URL=\n", ""),
]

# Each with the line and the words of our error. systemd 252 gives URL another value than VALUE, or none.
REFUSED = [
    (b"export URL=http://h/v1?k=1\n", 1, "remove `export`"),
    (b"A=1\r\nURL=http://h/v1?k=1  # gateway\r\n", 2, "keep the comment"),
    (b"URL='http://h/v1?k=1' # gateway\n", 1, "keep the comment"),
    (b"URL: http://h/v1?k=1\n", 1, "NAME=value"),
    (b"'URL'=http://h/v1?k=1\n", 1, "NAME=value"),
    (b"A='open\nURL=http://h/v1?k=1\n", 1, "quotes"),
    (b'URL="http://h/v1?k=1";\n', 1, "quotes"),
    (b"A=C:\\\nURL=http://h/v1?k=1\n", 1, "backslash"),
    (b"# C:\\\nURL=http://h/v1?k=1\n", 1, "backslash"),
    (b"\xef\xbb\xbfURL=http://h/v1?k=1\n", 1, "BOM"),
    (b"URL=\xc2\xa0http://h/v1?k=1\n", 1, "invisible"),
    (b"URL=http://h/v1?k=1\nA=caf\xe9\n", 2, "UTF-8"),
    (b"# \0\nURL=http://h/v1?k=1\n", 1, "invisible"),
    ("URL=http://h/v1?k=1\n".encode("utf-16"), 1, "UTF-8"),
]
