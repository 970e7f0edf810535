"""Hands out the pages of a decoder's cache, and finds those that hold the beginning of a prompt.

Pages form a tree, in which a page's parent holds the tokens before it. Sequences that begin alike share
their full pages. A page that no sequence uses keeps its tokens until its room is needed.

The tree is true after every bytecode: a page gains tokens only once the decoder has written them, and leaves
the tree before it is written over. Everything else is worked out from the tree by `reset`.
"""

from __future__ import annotations

from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq

from tinyinfer.errors import LimitError
from tinyinfer.language.decoding import PAGE_TOKENS, Decoding, pages_for

_DOUBLING_PAGES = 16  # a small cache grows faster, since growing takes as long as several tokens


@dataclass(eq=False, slots=True)
class _Page:
    index: int
    parent: _Page | None
    tokens: list[int] = field(default_factory=list)
    children: list[_Page] = field(default_factory=list)
    users: int = 0


@dataclass(eq=False, slots=True)
class PageTable:
    """One sequence's pages, in order."""

    pages: list[_Page] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
    filled: int = 0  # positions that are known to be written

    def record(self, tokens: list[int], end: int) -> None:
        """Notes that the decoder has written `tokens[:end]`."""
        for start in range(self.filled - self.filled % PAGE_TOKENS, end, PAGE_TOKENS):
            self.pages[start // PAGE_TOKENS].tokens = tokens[start : min(start + PAGE_TOKENS, end)]
        self.filled = end


class PageCache:
    def __init__(self, decoder: Decoding) -> None:
        self._decoder = decoder
        self._root = _Page(-1, None)
        self._free = list(range(decoder.pages))[::-1]
        self._idle: OrderedDict[_Page, None] = OrderedDict()  # least recently used first, so leaves first
        self._can_grow = True  # until the GPU has refused

    def open(self, prefix: list[int], length: int, *, insist: bool) -> PageTable | None:
        """Pages for `length` positions, filled with as much of `prefix` as the cache holds.

        None if other sequences leave too few. `insist` asks the GPU again for room that it has refused.
        """
        last, matched = self._longest_match(prefix)
        # A page is written in place only if that takes nothing from another sequence.
        is_whole = matched == len(last.tokens) and (matched == PAGE_TOKENS or not last.users)
        shared, page = [], last if is_whole else last.parent
        while page and page.parent:
            shared.append(page)
            page = page.parent
        new = pages_for(length) - len(shared)
        if new > self._available(new, insist, spared=sum(not page.users for page in shared)):
            return None
        table = PageTable(filled=sum(len(page.tokens) for page in shared))
        for page in reversed(shared):
            self._use(table, page)
        if not is_whole:
            self._add_page(table)
            if table.indices[-1] != last.index:  # which it is if `last` has just been evicted
                self._decoder.copy_page(last.index, table.indices[-1])
            table.record(prefix, table.filled + matched)
        while len(table.pages) < pages_for(length):
            self._add_page(table)
        return table

    def extend(self, table: PageTable, *, insist: bool) -> bool:
        """Adds a page, if there is one."""
        if has_room := self._available(1, insist) > 0:
            self._add_page(table)
        return has_room

    def close(self, table: PageTable) -> None:
        for page in reversed(table.pages):
            page.users -= 1
            if not page.tokens:
                self._free.append(self._unlink(page))
            elif not page.users:
                self._idle[page] = None

    def reset(self, *, keep_tokens: bool) -> None:
        """Closes every table, whatever was interrupted."""
        pages = [self._root]
        for page in pages:
            page.children = [child for child in page.children if keep_tokens and child.tokens]
            page.users = 0
            pages += page.children
        ranks = {page: rank for rank, page in enumerate(self._idle)}
        self._idle = OrderedDict.fromkeys(sorted(pages[:0:-1], key=lambda page: ranks.get(page, len(ranks))))
        self._free = sorted(set(range(self._decoder.pages)) - {page.index for page in pages}, reverse=True)

    def _longest_match(self, tokens: list[int]) -> tuple[_Page, int]:
        """The page in which the longest match ends, and how many of its tokens match."""
        best, parents = (self._root, 0), [self._root]
        for start in range(0, len(tokens), PAGE_TOKENS):
            wanted = tokens[start : start + PAGE_TOKENS]
            pages = [page for parent in parents for page in parent.children if page.tokens[:1] == wanted[:1]]
            counts = [(page, sum(takewhile(bool, map(eq, page.tokens, wanted)))) for page in pages]
            # Of equal matches the shortest page, which may need no copy.
            best = max(counts, key=lambda found: (found[1], -len(found[0].tokens)), default=best)
            # Sequences that ran side by side may have written the same page twice.
            if not (parents := [page for page, count in counts if count == PAGE_TOKENS]):
                break
        return best

    def _available(self, wanted: int, insist: bool, spared: int = 0) -> int:
        """How many pages are free or idle, less `spared` idle ones.

        Until it holds one context, the cache grows rather than evict any."""
        unfilled, idle = wanted - len(self._free), len(self._idle) - spared
        keeps_idle = self._decoder.pages < pages_for(self._decoder.context_length)
        if (missing := unfilled if keeps_idle else unfilled - idle) > 0 and (self._can_grow or insist):
            self._grow(missing, needed=unfilled - idle)
        return len(self._free) + idle

    def _grow(self, missing: int, needed: int) -> None:
        """By an eighth, so that little lies unused. If the GPU has no room for that, by what is `needed`."""
        decoder, before = self._decoder, self._decoder.pages
        for extra in (max(before // 8, min(before, _DOUBLING_PAGES), missing), needed):
            if extra > 0 and decoder.pages == before < decoder.max_pages:
                with suppress(LimitError):
                    decoder.grow(min(before + extra, decoder.max_pages))
        self._can_grow = decoder.pages >= before + missing
        self._free[:0] = reversed(range(before, decoder.pages))

    def _add_page(self, table: PageTable) -> None:
        index = self._free.pop() if self._free else self._unlink(self._idle.popitem(last=False)[0])
        parent = table.pages[-1] if table.pages else self._root
        parent.children.append(page := _Page(index, parent))
        self._use(table, page)

    def _use(self, table: PageTable, page: _Page) -> None:
        self._idle.pop(page, None)
        page.users += 1
        table.pages.append(page)
        table.indices.append(page.index)

    def _unlink(self, page: _Page) -> int:
        assert page.parent
        page.parent.children.remove(page)
        return page.index
