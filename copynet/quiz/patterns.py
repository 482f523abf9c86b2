"""The patterns of what a quiz can ask about: dates, numbers and names, in English.

A pattern takes as much as could belong to one answer. picking.py then decides if that is all of it.
All are written for the verbose mode, in which a space must be spelt [ ].
"""

import regex

# Dates.

MONTH = r"""(?:
      (?: January | February | March | April | May | June | July
        | August | September | October | November | December ) \b
    | (?: Jan | Feb | Mar | Apr | Jun | Jul | Aug | Sept? | Oct | Nov | Dec ) \b \.? (?=[ ]\d)
)"""
ORDINAL = r"(?: st | nd | rd | th )"
DAY = rf"""
    \d\d? {ORDINAL}? \b
    (?: [ ]? [–-] [ ]? \d\d? \b )?  # 4-6
"""
DATE = rf"""
    (?: {DAY} [ ] (?:of[ ])? )?             # 4th of
    {MONTH}                                 # May
    (?: [ ] {DAY} (?![.,:]\d) )?            # 4
    (?: ,? [ ] (?:of[ ])? \d{{3,4}} \b )?   # 1864
"""

# Numbers.

SCALE = r"(?: hundred | thousand | [mb]illion | trillion | dozen | lakh | crore | [mb]n? ) s? \b"
UNIT = r"""(?:
      % | ° [ ]? [CFNSEW]? | \p{Sc} | per [ ]? cent          # shares, degrees and currencies
    | centur(?:y|ies) | BCE? | AD | CE | [ap]\.m\. | [ap]m   # times
    | km/h | km2 | mph
    | [kcmnµ]? [mglsW] | [kMGT] i? (?: B | Hz | Wh? )        # symbols with their prefixes
    | Hz | ft | lbs? | mi | K
    | feet | inches | acres | degrees | pounds | dollars | euros
    | (?: (?:square|sq) [ ] )? (?: kilo | centi | milli )?
      (?: met(?:re|er) | gram | lit(?:re|er) | mile | ton(?:ne)? ) s?
) (?!\w)"""
IN_DIGITS = r"""
    (?: No\.[ ] | [-−–+±] )?
    (?: \p{Lu}{0,3} \p{Sc} [ ]? )?      # US$
    (?: \.? \d+
        (?: [.,:/'’] \d+                # 1,200.50 or 12:30
          | [ ] \d{3} \b                # 10 000
          | [ ] \d / \d )*              # 2 1/2
        \p{No}?                         # 2½
      | \p{No} )
    \p{L}{0,3}                          # 3rd or 5bn
"""
SMALL = r"""
      one | two | three | four | five | six | seven | eight | nine | ten | eleven | twelve
    | (?: thir | four | fif | six | seven | eigh | nine ) teen
    | (?: twen | thir | for | fif | six | seven | eigh | nine ) ty
"""
FRACTION = r"half | (?: third | quarter | fifth | tenth ) s?"
IN_WORDS = rf"""(?i:
    (?: {SMALL} | (?:half[ ])? an? (?=[ ]{SCALE}) ) \b  # two, or the start of "half a million"
    (?: [ -] (?: and[ ] (?:an?[ ])? | point[ ] )?       # and a
        (?: {SMALL} | {SCALE} | {FRACTION} ) \b )*      # half million
)"""
AMOUNT = rf"(?: {IN_DIGITS} | {IN_WORDS} ) (?: [ ] {SCALE} )* (?: [ ]? {UNIT} ){{0,2}}"
NUMBER = rf"""
    (?:AD[ ])? {AMOUNT}
    (?: (?: [–-] | [ ] (?: to | [–x×-] ) [ ] ) {AMOUNT} ){{0,2}}  # a range, or 3 x 4
"""

# Names.

HONORIFIC = r"Dr | Mrs? | Ms | St | Mt | Ft | Prof | Gen | Lt | Col | Rev | Sen | Gov"
WORD = rf"""
    (?: (?: \p{{Lu}} | {HONORIFIC} ) \. [ ]? ){{0,4}}  # J. R. R.
    (?: [ae]l- | [dl]['’] )?                           # al- or d'
    \p{{Lu}} \w*+
    (?: [&/–-] \w++                                    # AT&T
      | ['’] (?! (?:s|re|ll|ve|d|t|m) \b ) \w++        # O'Neill, and not Ann's
      | \+\+ | \# )*+                                  # C++
    (?: (?<= \.\p{{Lu}} | [JS]r | Inc | Co ) \. )?     # the last stop of U.S.
"""
PARTICLE = r"d[aeiou]s? | del | della | der | den | l[ae] | aux? | v[ao]n | bin | ibn | y"
# What may stand between two words of one name.
JOINT = rf"""
    (?: ['’]s? )? [ ]
    (?: (?: (?:of|for) (?:[ ]the)? | and | & | upon | v\.?
          | the (?= [ ] (?: Great | Elder | Younger ) ) ) [ ]
      | (?: (?: {PARTICLE} ) [ ] ){{0,2}} )
"""
# As in Apollo 11.
NUMBERING = rf"[ ] (?: No\.[ ] | v )? \d+ (?:\.\d+)*+ (?! [,:]?\d | [ ]{MONTH} )"
NAME = rf"""
    (?: \d+ {ORDINAL} [ ] )?  # 20th
    {WORD}
    (?: {NUMBERING} | {JOINT} (?! {MONTH} [ ] \d ) {WORD} )*
"""
NUMBER_WITH_A_CAPITAL = rf"""
      (?i: {SMALL} | an? | half ) \b (?! [ ] \p{{Lu}} )
    | (?: AD | No\. ) [ ] \d
    | \p{{Lu}}+ \p{{Sc}}
"""

PICK = regex.compile(
    rf"""(?<!\w)
    (?: {DATE} (?! [ ] \p{{Lu}} \p{{Ll}} )  # and not "May Smith"
      | (?! {NUMBER_WITH_A_CAPITAL} ) (?P<name> {NAME} )
      | {NUMBER} )
    """,
    regex.VERBOSE,
)

# Signs, just before or after a pick, that it is only a piece of something.

BEFORE = regex.compile(
    r"""  (?<= [^\s("“‘'*_—] )                              # anything but a space or an opener
        | (?<= \S ['(_] )                                   # an opener inside a word
        | (?<= \b (?i: minus | half[ ]of ) [ ] )            # words that change a number
        | (?<= \b (?i: between (?:[ ]\S{1,20}[ ]and)? ) [ ] )
        | (?<= \p{Ll} \p{Lu} \w{0,20} [ ] ) \d              # iPhone 6
        | (?<= \d [ ] [x×] [ ] ) \d                         # 3 x 4
        | (?<= \( ) \d \)                                   # the number of an item
    """,
    regex.VERBOSE,
)
AFTER = regex.compile(
    rf""" [^\s.,;:!?)"”’'*_—\[]                       # anything but a space or a closer
        | [.,:_] \w                                   # a mark inside a word
        | (?<= \d {ORDINAL} ) [ ] (?:and|or) \b       # the 12th and last
        | (?<= (?<!\S) \d{{1,3}} ) [ ] \p{{Lu}}       # 10 Downing Street
    """,
    regex.VERBOSE,
)

# What is no answer.

# A word that links sentences, or comments on one.
ADVERB = regex.compile(
    r"""  \w{2,} (?: al | ate | [ae]nt | ing | ed | ous | ful | [ai]b
                   | ar | ct | st | ive | ure | ari | erse | ck | ef ) ly
        | Moreover | Furthermore | Therefore | Hence | Nevertheless | Nonetheless
        | Otherwise | Likewise | Besides | Indeed | Overall | Namely
        | Sadly | Luckily | Perhaps | Again | Next
        | Recall | Suppose | Consider | Given | Note
    """,
    regex.VERBOSE,
)
# A pointer to a part of the text itself, such as "Figure 2".
REFERENCE = regex.compile(
    r"""\b (?: Fig(?:ure)? | Table | Eq(?:uation)? | Algorithm | Listing
             | Section | Chapter | Lecture | Slide | Page | Step | Appendix
             | Theorem | Lemma | Corollary | Proposition | Definition
             | Example | Exercise | Problem ) s? \.?
        [ ] \(? (?: \d+ (?:\.\d+)* [a-z]? | \p{Lu} ) \b
    """,
    regex.VERBOSE,
)
# Stretches out of which nothing is taken. The group is a quotation, which may be an answer whole.
OPAQUE = regex.compile(
    r"""  (?<!\S) \S{0,99}? (?: :// | www\. | \w@\w | \]\( ) \S*+  # an address
        | ` [^`]{1,200} `                                          # code
        | < [^<>]{1,200} >                                         # a tag
        | \[ [^][]{1,200} \]                                       # a link or a citation
        | \$ [^\s\d$] [^$]{0,200} (?<!\s) \$ (?!\d)                # mathematics
        | ["“] ( [^"“”]{1,60}? ) [,.]? ["”]                        # mostly a title
        |"""
    + REFERENCE.pattern,
    regex.VERBOSE,
)
DISPLAYED_MATHEMATICS = regex.compile(
    r"""  \$\$ .{1,2000}? \$\$
        | \\\[ .{1,2000}? \\\]
    """,
    regex.VERBOSE | regex.DOTALL,
)
ITEM_MARK = regex.compile(
    r"""(?: [-*+•]                                          # a bullet
          | \(? (?: \d{1,3} (?:\.\d+)* | [a-zA-Z] ) [.)]    # 3. or (b)
          | \d+ (?:\.\d+)+ (?= [ ] \p{Lu} )                 # 2.1 before a heading
        ) \s+
    """,
    regex.VERBOSE,
)
