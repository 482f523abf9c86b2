"""Words that have a capital only because they open a sentence."""

OPENERS = {
    # Articles, pronouns and words of quantity.
    *"a an the this that these those there here".split(),
    *"it its he she his her they their we our you your i my".split(),
    *"some many most all both each every any no not more other another several such few".split(),
    # Prepositions.
    *"in on at by for from of to with as after before during since despite".split(),
    *"under over among between through throughout within without about around".split(),
    *"across against like unlike until upon via near".split(),
    # Words that link sentences, or say when.
    *"if when while where whereas although though because but and or so yet".split(),
    *"however also now then thus today yesterday later once only even still".split(),
    *"soon meanwhile instead".split(),
    # The starts of questions.
    *"who what why how which is are was were do does did can".split(),
    # The starts of instructions.
    *"see use run ask tell let please install check visit click read call".split(),
    *"email meet contact try add".split(),
}
