"""Plans and diffs as people read them. It needs no Django, so that the client and the pages share it."""
