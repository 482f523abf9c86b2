"""A Markdown file as its prose."""

import regex

from seqco.app.documents import markup
from seqco.app.documents.blocks import Prose, prose_of
from seqco.app.documents.limits import text_of
from seqco.common.errors import check, optional
from seqco.common.reading.lines import TextFile

MAX_NESTING = 100  # of lists and quotations inside each other
MOST_BRACKETS = 5  # inside each other in a link. The parser's time for each "[" grows with this
# Keys with their values, and nothing else. Any other text between two rules is the document's own.
FRONT_MATTER = regex.compile(
    r"""(?(DEFINE)
          (?P<key> [\w"'] [\w"'./ -]*+ )
          (?P<value> ".*" | '.*' | \[ (?:.*\])? | \{ (?:.*\})?  # quoted or in brackets,
                   | (?! [\["'{*@`] ) (?: (?! :\s ) . )++ )     #   or plain, with no second colon
          (?P<more> (?: [\h\#\]}] .* )? \n )  # an indented line, a comment, an end or a blank
        )
        \A \s*+
        (?= (?s: .{3,5000}? ) \n (?: --- | \.\.\. | \+\+\+ ) \h* \n )  # more would be slow
        (?: --- \h* \n (?: \# .* \n )*+                                # YAML
            (?: (?&key) : \h*+ \n (?: - \h .* \n | (?&more) )*+
              | (?&key) : \h++ (?&value) \h*+ \n (?&more)*+ )++
            (?: --- | \.\.\. )
          | \+\+\+ \h* \n (?&more)*+                                   # TOML
            (?: (?: (?&key) = \h* (?: [-\d"'\[{] | true | false ) .* | \[ .* \] \h* )
                \n (?&more)*+ )++
            \+\+\+
        ) \h* \n
    """,
    regex.VERBOSE,
)
# What the dialects add to CommonMark, and is no prose. Group 1 is the only text that stays.
EXTRAS = regex.compile(
    r"""  ` [^`\n]* ` (*SKIP)(*FAIL)                           # nothing inside code is markup
        | ^ \$\$ \h* \n (?: (?!\$\$) .+ \n )++ \$\$ \h* $      # a block of mathematics
        | \[\^ \d+ \] :? | ^ \[\^ [\w-]+ \] :                  # a footnote's number or label
        | !\[\[ [^][]* \]\]                                    # an embedded file
        | (?<!\w) \[\[ (?: [^][|]* \| )? ([^][]*+) \]\] (?!\()  # a wiki link
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# Signs that CommonMark would take for markup, and so lose a number or join two.
LITERAL = regex.compile(
    r"""  ` [^`\n]* ` (*SKIP)(*FAIL)
        | (?<=\d) \* (?=\d)                  # 2*3*4
        | (?<= ^ [-*+>\h]* \d+ ) [.)] (?!\S)  # after an item's number, which may be a year
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# In "Set the <title> of the page", the writer speaks of a tag, and does not use one.
UNCLOSED_TAG = regex.compile(
    rf"""< (?! (?: a | b | i | br | wbr | img | input | source | col  # these need no closing
                 | thead | tbody | {"|".join(markup.BLOCKS)} ) [\s/>] )
         (?= ( [a-z] [\w-]*+ ) (?! [^<>]* /> ) (?! (?: [^<]*+ < ){{1,50}}? / \1 \b ) )
    """,
    regex.VERBOSE | regex.IGNORECASE,
)


def read_markdown(file: TextFile) -> Prose:
    library = optional("markdown_it", f"reading {file}")
    most_levels = 2 * MAX_NESTING + 2  # a list and its item are a level each
    parser = library.MarkdownIt("commonmark", {"maxNesting": most_levels})
    parser.enable(["table", "strikethrough"])
    parser.disable("code")  # people indent prose too, so only a fence marks code
    # The parser has one limit for lists and for brackets, so it falls once the lists are read.
    parser.core.ruler.after("block", "", lambda _: parser.options.update(maxNesting=MOST_BRACKETS))
    text = EXTRAS.sub(r"\1", FRONT_MATTER.sub("", text_of(file)))
    tokens = parser.parse(LITERAL.sub(lambda sign: f"&#{ord(sign[0])};", text))
    is_shallow = all(token.level < most_levels - 1 for token in tokens)
    cause = f"{file} is over the limit of {MAX_NESTING} lists inside each other"
    check(is_shallow, f"{cause}; flatten it")

    html = parser.renderer.render(tokens, parser.options, {})
    page = markup.parse(UNCLOSED_TAG.sub("&lt;", html), file)
    markup.as_shown(page)
    return prose_of(markup.text_in(page), markup.bold_terms(page))
