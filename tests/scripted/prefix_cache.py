"""A prefix cache in blocks of tokens. As in real engines, a prompt's last token is never cached."""

BLOCK = 4


class PrefixCache:
    def __init__(self) -> None:
        self.hits = 0
        self.queries = 0
        self._prefixes: set[int] = set()

    def use(self, prompt: list[int], salt: str | None) -> int:
        """Remember the prompt, and return how many of its tokens were there already."""
        key, cached = hash(salt), 0
        for end in range(BLOCK, len(prompt), BLOCK):
            key = hash((key, *prompt[end - BLOCK : end]))
            if key in self._prefixes:
                cached = end
            self._prefixes.add(key)
        self.hits += cached
        self.queries += len(prompt)
        return cached

    def reset(self) -> None:
        self._prefixes.clear()
