"""Records testdata/templates.json: what transformers makes of small templates, or null if it refuses one."""

# ruff: noqa: E501

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "messages": [
        {"role": "system", "content": " Be\tbrief.\u00a0\n"},
        {"role": "user", "content": 'größe <|x|> "春"\x01\\'},
        {
            "role": "assistant",
            "content": "<think>a</think>\n\nb</think>c",
            "calls": [{"n": 1, "x": 0.7}, {}, None, []],
        },
    ],
    "bos_token": "<s>",
    "tools": None,
}

# Each is printed by a template of its own. m is the messages.
EXPRESSIONS = r"""
1 + 2 * 3 - -4 ;; (1 + 2) * 3 ;; -7 // 2 ;; -7 % 3 ;; 7 % -3 ;; 1 ~ 2 ~ none ~ true ~ nothing ;; 2 * 3 ~ 4 ;; 1 // 0
1 < 2 ;; 2 <= 1 ;; 2 > 2 ;; 2 >= 2 ;; true == 1 ;; 'a' != 'a' ;; [1, [2]] == [1, [2]] ;; none == nothing
{'a': 1, 'b': 2} == {'b': 2, 'a': 1} ;; m[0] == m[-1] ;; 'a' + 1 ;; 'a' + nothing ;; 'ab' * 3 ;; ([1] + [2]) | tojson
'' or 'b' ;; 'a' and 0 ;; not [] ;; not 1 == 2 ;; false and nothing.x ;; not 'a' in 'b' and 1 ;; 'a' not in ['a']
'röß' in m[1].content ;; 'role' in m[0] ;; 1 in nothing ;; 1 in none ;; 1 in 'a' ;; '' in '' ;; 'b' in ('a', 'b')
'a' if 0 ;; 'a' if 0 else 'b' if 0 else 'c' ;; 'a' "b" ;; '\n\t\\\'\x41\u00e9\U0001F642\d' ;; "}} %}" ;; nothing
m[1].content[2] ;; m[1]['content'][-3:] ;; m[1].content[::-2] ;; m[1].content[4:1:-1] ;; m[1].content[-99:99]
m[::-1][0].role ;; m[1:] | length ;; m[5] ;; m[5].role ;; m.0.role ;; m[0].no ;; tools.x ;; m[2:1] | tojson ;; tools[1:]
m[0].content | trim ;; m[0].content.lstrip() ;; m[0].content.rstrip('\n') ;; 'xaxbx'.strip('bx') ;; nothing | trim
m[0].content.split() | tojson ;; ' a b  c '.split(none, 1) | tojson ;; 'a,,b,'.split(',') | tojson ;; ''.split(',') | length
m[2].content.split('</think>')[-1] ;; 'a,b,c'.split(',', 1)[1] ;; 'aaa'.replace('a', 'b', 2) ;; 121 | replace('1', '')
'abc'.startswith('ab') ;; 'abc'.endswith(('x', 'bc')) ;; 'a'.endswith('abc') ;; 'éA' | upper ;; 'ÉA'.lower() ;; 'aB' | capitalize
m | tojson ;; m[2] | tojson(indent=2) ;; m[1] | tojson(ensure_ascii=false) ;; {1: true} | tojson ;; nothing | tojson
m[1].content | length ;; m[0] | count ;; nothing | length ;; 1 | length ;; none | string ;; 'a' | safe ;; 'ab' | list | tojson
nothing | default('d') ;; none | default('d') ;; '' | default('d', true) ;; (m | first).role ;; 'abc' | last ;; 'abc' | reverse
m | map(attribute='role') | join(', ') ;; [' a', 'b '] | map('trim') | join ;; [1, 2] | join('+') ;; 'a' + 'b' | upper
m | selectattr('role', 'equalto', 'user') | list | length ;; m | rejectattr('calls') | list | length
tools | select | list | length ;; tools | list ;; [0, 1, 2] | select | join ;; [1, 2, 3] | reject('odd') | join ;; m | selectattr('role', 'in', ['user']) | list | length
m[0].get('role') ;; m[0].get('no') ;; m[0].get('no', 1) ;; m[0].keys() | join ;; m[0].values() | first ;; m[0] | items | list | tojson
tools is defined ;; tools is not none ;; nothing is undefined ;; nothing is none ;; 1 is number ;; true is integer ;; 0 is false
'a' is string ;; 'a' is iterable ;; m is mapping ;; m[0] is sequence ;; false is boolean ;; 2 is even ;; 2 is eq 2 ;; 0 is sameas false
not tools is defined or 1 is ne(1) ;; strftime_now is defined ;; strftime_now('%%') ;; raise_exception('no') ;; no_such(1)
range(3) | join ;; range(5, 0, -2) | join ;; range(2, 2) | length ;; range(200000) | length ;; 1 + ;; 'open ;; (1 ;; 1 2
m[2].calls ;; m ;; ["it's", 'a"b\'', '\u200b\U000e0001\x7f'] ;; (1,) ;; (1, (), [2]) ;; m[0] | items | first ;; {1: none} | string
[0.1, 1.0, 1e16, 1e15, 1.5e-5, 0.0001, 123.456, 1e100, -2.5, 1700000000.1234567] | tojson ;; 1 / 2 ;; 1 / 0 ;; 0.1 + 0.2 ;; 2 * 1.5 - 1
1.0 == 1 ;; 0.5 < 1 ;; 'a' < 'B' ;; 'a' < 1 ;; 1.5 is float ;; 1.5 is number ;; 1.0 is integer ;; 0.0 or 'z' ;; m[2].calls[0].x
'12' | int ;; ' -1.9 ' | int ;; 'x' | int ;; 'x' | int(7) ;; none | int ;; 2.7 | int ;; true | int ;; nothing | int ;; '1e3' | float ;; 2 | float
{'b': 1, 'A': 3, 'C': 2} | dictsort ;; {'b': 1, 'C': 2} | dictsort(true) ;; {'b': 1, 'a': 3, 'c': 1} | dictsort(by='value', reverse=true)
['b', 'A', 'a'] | sort ;; m | sort(attribute='role') | map(attribute='role') | list ;; [2, 3.5, 1] | max ;; [2, 1] | min ;; [1, 'a'] | sort
m[2] | tojson(sort_keys=true, separators=(',', ':')) ;; 'ö\U0001F642\x7f' | tojson(ensure_ascii=true) ;; '<{}|{}>'.format('a', 1) ;; '{}'.format()
"""

STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a \n {%- if true -%} \n b {%+ if true +%}\n c {% endif %} {% endif %}\n\n",
    "  {# c #}\na {#- c -#} b {{- ' ' -}}\n c\n  {{ 1 }}\n {{ 2 }}  {% if 1 %}\n\t{% endif %}",
    "a\r\n{% if 1 %}\r\nb\rc{% endif %}\r\n",
    "{ {{ {'a': {'b': 1}}['a']['b'] }} } %} {{1-1}}{%if 5%2%}odd{%endif%}",
    "{% for i in range(4) %}{% if i == 0 %}a{% elif i == 1 %}b{% elif i == 2 %}{% else %}d{% endif %}{% endfor %}",
    "{% for c in 'abc' %}{{ [loop.index, loop.index0, loop.first, loop.last, loop.length] | join }}{% endfor %}",
    "{% for c in 'abc' %}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.previtem }}{{ loop.nextitem }}{% endfor %}",
    "{% for a in 'ab' %}{% for b in 'xyz' if b != 'z' %}{{ loop.last }}{% endfor %}{{ loop.last }}{% endfor %}",
    "{% for k, v in messages[0].items() %}{{ k }}={{ v }};{% endfor %}{% for k in messages[0] %}{{ k }}{% endfor %}",
    "{% for x in nothing %}a{% else %}b{% endfor %}{% for x in [1] %}c{% else %}d{% endfor %}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% set x = 1 %}{% for i in 'ab' %}{{ x }}{% set x = 2 %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% if 1 %}{% set x, y = 'ab' %}{% endif %}{{ y }}{{ x }}",
    "{% set n = namespace(x=1) %}{% for i in 'ab' %}{% set n.x = n.x * 3 %}{% set n.y = i %}{% endfor %}{{ n.x }}{{ n.y }}",
    "{% set x %}a{{ 1 }}{% endset %}{{ x | length }}{% generation %}b{% endgeneration %}",
    "{% macro f(a, b=a ~ '!') %}{{ a }}{{ b }}{{ g }}{{ i }}{% endmacro %}{% set g = 0 %}"
    "{% for i in 'x' %}{{ f(1) }}{{ f(1, b=2) }}{{ f(b=3, a=4) | length }}{% endfor %}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(9) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(b=2) }}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% for x in none %}{% endfor %}",
    "{% set x = {} %}{% set x.y = 1 %}",
    "{{ 'a' if [0] | select }}{{ 'b' if [] | map('trim') }}{{ 'c' if [0] | select | list }}",
    "{% for a in 'x' %}{% for b in 'y' %}{{ loop.depth }}{{ loop.depth0 }}{% endfor %}{% endfor %}",
    "{% if 1 %}",
    "{% if 1 %}{% endfor %}",
    "{% endif %}",
    "{# a",
    "{% break %}",
]


def render(template: str) -> str | None:
    try:
        return str(_compile_jinja_template(template).render(**VARIABLES))
    except Exception:
        return None


def main() -> None:
    expressions = (part.strip() for line in EXPRESSIONS.strip().splitlines() for part in line.split(";;"))
    templates = [f"{{% set m = messages %}}{{{{ {expression} }}}}" for expression in expressions] + STATEMENTS
    cases = ",\n".join(json.dumps([template, render(template)]) for template in templates)
    path = Path(__file__).resolve().parents[2] / "testdata" / "templates.json"
    path.write_text(f'{{"variables": {json.dumps(VARIABLES)},\n"cases": [\n{cases}]}}\n')


if __name__ == "__main__":
    main()
