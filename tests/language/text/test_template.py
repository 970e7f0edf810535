from datetime import datetime

import pytest

import tinyinfer as ti
from tinyinfer.language.text import sandbox
from tinyinfer.language.text.template import ChatTemplate

MESSAGES = [{"role": "user", "content": " <é> "}, {"role": "assistant", "content": "b"}]


def render(source, messages=MESSAGES):
    return ChatTemplate(source, {"bos_token": "<s>"}).render(messages)


@pytest.mark.parametrize(
    ("source", "want"),
    [
        ("{{ bos_token }}{{ add_generation_prompt }}{{ tools is none }}{{ unheard }}", "<s>TrueTrue"),
        ("{{ messages[0] | tojson }}", '{"role": "user", "content": " <é> "}'),
        ("{{ [1] | tojson(indent=2) }}", "[\n  1\n]"),
        ("  {% if true %}\na\n  {% endif %}\nb\n", "a\nb"),
        ("{% for m in messages %}{{ loop.length }}{{ m.role }}{% break %}{% endfor %}", "2user"),
        ("{% for m in messages[::-1] %}{% generation %}{{ m.role[0] }}{% endgeneration %}{% endfor %}", "au"),
        (
            "{% set n = namespace(a=1) %}{% for _ in 'ab' %}{% set n.a = n.a * 3 % 7 %}{% endfor %}{{ n.a }}",
            "2",
        ),
        ("{{ messages | map(attribute='content') | map('trim') | join('+') }}", "<é>+b"),
        ("{{ '-'.join('a b'.split()).replace('b', 'c') ~ '{}'.format(1) ~ '%02d' % 2 }}", "a-c102"),
        (
            "{% macro m() %}[{{ caller() }}]{% endmacro %}"
            "{% call m() %}{{ 'a\nb' | indent(1) }}{% endcall %}",
            "[a\n b]",
        ),
        ("{% for k, v in {'a': (1, 2)}.items() %}{{ k }}{{ v }}{% endfor %}", "a(1, 2)"),
    ],
)
def test_what_templates_use(source, want):
    assert render(source) == want


def test_the_date():
    before, year, after = datetime.now().year, int(render("{{ strftime_now('%Y') }}")), datetime.now().year
    assert before <= year <= after


def test_a_long_conversation_is_within_the_budget():
    source = (
        "{% set all = namespace(text='') %}{% for m in messages %}{% set text = m.content %}"
        "{% set all.text = all.text + text.strip() + '\n' %}{% endfor %}{{ all.text }}"
    )
    for count, length in ((1, 1_000_000), (500, 2000)):
        assert len(render(source, [{"role": "user", "content": "a" * length}] * count)) == count * (
            length + 1
        )


def test_errors():
    with pytest.raises(ti.InputError, match="refuses these messages: Roles must alternate"):
        render("{{ raise_exception('Roles must alternate') }}")
    with pytest.raises(ti.InputError, match="failed on these messages"):
        render("{{ messages[5].role }}")
    for source in ("{% if %}", "{{ " + "(" * 5000, "a" * 200_001, "{{ 'a' | center(9999999999) }}"):
        with pytest.raises(ti.ModelError, match="chat template is not valid"):
            render(source)


BIG = "{% set big = 'a' * 1000000 %}{% set many = range(100000) %}"
GROW = "{%% set n = namespace(x=%s) %%}{%% for _ in range(99) %%}{%% set n.x = %s %%}{%% endfor %%}{{ n.x }}"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% include 'pyproject.toml' %}", "no loader"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception.__globals__.keys() }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{{ 'a'.ljust(9999999999) }}", "unsafe"),
        ("{{ (1).to_bytes(9999999999) }}", "unsafe"),
        ("{{ lipsum(999999999) }}", "undefined"),
        (
            "{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}",
            "runs for|too much",
        ),
        (
            "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
            "runs for",
        ),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ 9 ** 999999999 }}", "too large a number"),
        (GROW % ("3", "n.x * n.x"), "too large a number"),
        ("{{ 'a' * 9999999999 }}", "too much"),
        ("{{ 9999999999 * [0] }}", "too much"),
        (GROW % ("'a'", "n.x + n.x"), "too much"),
        (GROW % ("'a'", "n.x ~ n.x"), "too much"),
        (GROW % ("'a' * 9999", "[n.x, n.x]"), "too much"),
        ("{{ '%9999999999d' % 1 }}", "width"),
        ("{{ '%*d' | format(9999999999, 1) }}", "width"),
        ("{{ '{:{}}'.format(1, 9999999999) }}", "width"),
        (BIG + "{{ ('{0}' * 99999).format(big) }}", "too much"),
        (BIG + "{% set all %}{% for _ in many %}{{ big }}{% endfor %}{% endset %}", "too much"),
        (BIG + "{{ big.replace('a', big) }}", "too much"),
        (BIG + "{{ big | replace('', big) }}", "too much"),
        (BIG + "{{ many | join(big) }}", "too much"),
        (BIG + "{{ big.join(big) }}", "too much"),
        (BIG + "{{ big.strip(big) }}", "too much"),
        (BIG + "{{ dict.fromkeys(many, big) }}", "too much"),
        (BIG + "{{ many | map('replace', 1, big) | list }}", "too much"),
        ("{{ 'a\nb' | indent(9999999999) }}", "too much"),
        ("{{ [1] | tojson(indent=9999999999) }}", "too much"),
    ],
)
def test_a_hostile_template(source, cause, monkeypatch):
    if "runs for" in cause:
        monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.05)
    with pytest.raises(ti.InputError, match=cause):
        render(source)
