"""Field-guide English: synonyms for colors, patterns, shapes and body parts.

Each table maps a canonical term to its synonyms, separated by commas. A canonical term has an
effect only on a vocabulary that uses it.
"""

COLORS = {
    "black": "blackish, jet, ebony, sooty, inky, raven, coal, blacker, dusky",
    "blue": "bluish, blueish, azure, cobalt, ultramarine, sapphire, cerulean, indigo, navy, "
    "turquoise, cyan, aqua, bluer",
    "brown": "brownish, chocolate, umber, sepia, bronze, bronzy, coffee, earthy, browner, mahogany",
    "buff": "buffy, buffish, tan, cream, creamy, beige, sandy, fawn, tawny, ocher, ochre, "
    "ochraceous, straw, ivory, horn, khaki",
    "green": "greenish, emerald, lime, jade, teal, greener",
    "grey": "greyish, grayish, slate, slaty, ash, ashy, smoky, silver, silvery, charcoal, lead, "
    "leaden, steel, pewter, greyer, grayer",
    "iridescent": "iridescence, metallic, sheen, gloss, glittering, shimmering",
    "olive": "olivaceous",
    "orange": "orangish, orangey, amber, apricot, saffron, flame, fiery, peach, tangerine",
    "pink": "pinkish, rose, rosy, salmon, flesh, magenta",
    "purple": "purplish, violet, lilac, lavender, mauve, plum, amethyst",
    "red": "reddish, scarlet, crimson, vermilion, carmine, ruby, cherry, coral, blood, maroon, "
    "wine",
    "rufous": "chestnut, rust, rusty, russet, cinnamon, ginger, copper, coppery, bay, brick, "
    "ferruginous, rufescent, reddish brown, red brown, brick red",
    "white": "whitish, snowy, snow, chalky, whiter",
    "yellow": "yellowish, gold, golden, lemon, sulphur, sulfur, canary, primrose, mustard, "
    "yellower",
}

# Qualities other than colors. A word may have several meanings, of which the part selects one.
QUALITIES = {
    "solid": "plain, uniform, uniformly, unmarked, unstreaked, unbarred, unspotted",
    "plain": "unmarked",
    "spotted": "speckled, dotted, spangled, flecked, freckled, mottled, blotched, scaled, scaly, "
    "scalloped, checkered, chequered",
    "striped": "streaked, streaky, barred, banded, vermiculated",
    "multi colored": "pied, patchy, multicolored",
    "curved": "decurved, downcurved, down curved, upturned, upcurved, recurved, sickle, arched",
    "dagger": "chisel, spear, spearlike, daggerlike",
    "hooked": "hook",
    "needle": "needlelike",
    "spatulate": "spoon, flat, flattened, paddle",
    "cone": "conical, stubby, thick, triangular",
    "all purpose": "thin, slender, fine, straight",
    "specialized": "massive, huge, enormous, crossed",
    "longer than head": "long, very long, massive, huge, enormous",
    "shorter than head": "short, stubby, tiny, small, little, conical",
    "forked": "streamers",
    "rounded": "round",
    "fan shaped": "fan, fanned",
    "pointed": "graduated, wedge, tapering, spiky",
    "squared": "square",
    "long": "very long",
    "broad": "wide",
}

# Qualities that describe only the subject as a whole.
SIZES = {
    "very small": "tiny, diminutive, minute",
    "small": "little, smallish, petite",
    "medium": "medium sized, mid sized",
    "large": "big, largish, tall, hefty",
    "very large": "huge, enormous, giant, massive, very tall, immense",
}
BODY_SHAPES = {
    "perching like": "songbird, passerine, finch, sparrow, warbler, thrush, tanager, flycatcher, "
    "starling, corvid, jay, crow, bunting, wren, oriole, vireo, blackbird, honeyeater, perching",
    "duck like": "duck, goose, swan, waterfowl, grebe, loon, drake, waterbird",
    "owl like": "owl",
    "gull like": "gull, tern, seabird, albatross, petrel",
    "hummingbird like": "hummingbird",
    "pigeon like": "pigeon, dove",
    "tree clinging like": "woodpecker, nuthatch, creeper, treecreeper, climber",
    "hawk like": "raptor, hawk, eagle, falcon, vulture, bird of prey, buzzard",
    "sandpiper like": "sandpiper, shorebird, plover, wader",
    "long legged like": "heron, egret, stork, crane, ibis, flamingo, wading bird",
    "chicken like marsh": "rail, coot, gallinule, moorhen, crake",
    "upland ground like": "gamebird, pheasant, quail, partridge, grouse, turkey, megapode, fowl",
    "swallow like": "swallow, swift, martin",
    "upright perching water like": "penguin, auk, puffin, cormorant",
}

# Modifiers that a loose trait may contain, since no attribute depends on them.
SHADES = (
    "very, all, mostly, mainly, entirely, dark, pale, light, bright, deep, dull, rich, warm, pure, "
    "vivid, brilliant, glossy, colored, shaped"
)

# A group such as `has_crown_color` is a part followed by one of these.
ASPECTS = ("color", "pattern", "shape", "length", "size", "type", "texture")

WHOLE_BODY = "primary"
MARKINGS = "marking"
# The names that a vocabulary may give to the color of the whole subject.
WHOLE_BODY_SYNONYMS = ("", "ground", "main", "base", "body", "overall")

PARTS = {
    WHOLE_BODY: "body, plumage, overall, all over, throughout, coat, fur",
    "bill": "beak, mandible, billed",
    "crown": "cap, crest, helmet, topknot, crowned, capped, crested, top of the head, hood",
    "forehead": "forecrown, fronted",
    "nape": "neck, hindneck, collar, hindcrown, back of the head, naped, necked, collared",
    "throat": "chin, bib, gorget, foreneck, throated",
    "breast": "chest, breasted",
    "belly": "abdomen, bellied, lower underparts",
    "back": "mantle, scapulars, saddle, backed",
    "wing": "upperwing, forewing, flight feathers, primaries, secondaries, wing coverts, winged, "
    "flippers",
    "tail": "tailed",
    "upper tail": "uppertail, tail, tailed",
    "under tail": "undertail, vent, crissum, stern",
    "leg": "feet, foot, toes, legged, footed, tarsi",
    "eye": "iris, irises, irides, eyed",
    "head": "headed, hood, hooded",
    "face": "faced, cheek, facial skin",
    "upperparts": "upper parts, above, upperside, dorsally",
    "underparts": "under parts, below, underneath, underside, underbody, beneath, ventrally, front",
    # No shipped attribute describes these. They are listed so that their colors are not misread.
    "other": "rump, flank, side, shoulder, thigh, wattle, casque, cere, skin, speculum, lores, "
    "underwing, wingtip, ear, ear coverts, comb, plume, tuft, shield, pouch, tertials, eggs, egg",
}

# A color of the region on the left applies to the parts on the right, unless they have their own.
REGIONS = {
    WHOLE_BODY: "upperparts, underparts, back, wing, breast, belly, crown, nape, throat, "
    "upper tail",
    "upperparts": "back, wing, nape, crown, upper tail",
    "underparts": "breast, belly, throat, under tail",
    "head": "crown, forehead, nape, throat",
    "face": "forehead",
    "back": "upperparts",
    "breast": "underparts",
    "belly": "underparts",
    "crown": "forehead",
    "upper tail": "under tail",
}

# The regions that consist of their parts. The others only correlate with theirs.
COMPOSITE_PARTS = (WHOLE_BODY, "upperparts", "underparts", "head")

# Nouns that are a pattern of the head.
HEAD_MARKS = {
    "eyebrow": "supercilium, brow, superciliary, stripe over the eye, line over the eye",
    "eyering": "eye ring, spectacles, orbital ring",
    "eyeline": "eye line, eye stripe, eyestripe, line through the eye, stripe through the eye",
    "malar": "moustache, mustache, moustachial, whisker",
    "masked": "mask",
    "crested": "crest, topknot",
    "capped": "cap",
}

# Nouns for markings, whose color is not the color of their part, by the pattern that they imply.
MARKS = {
    "spotted": "spot, spotting, speckle, speckling, dot, fleck, mottling, scaling, blotch",
    "striped": "stripe, streak, streaking, bar, barring, wingbar, chevron",
    "multi colored": "patch, band, panel, flash, marking, mark",
    "": "tip, tipped, edge, edged, edging, fringe, fringed, border, bordered, base, ring, line, "
    "wash, washed, tinge, tinged, flush, outline, outlined, margin, smudge, hook, nail",
}

NEGATIONS = "no, not, without, lack, lacking, never, nor, neither"
# These negate what precedes them: "crest absent".
TRAILING_NEGATIONS = ("absent", "missing", "none")
# After one of these, a word such as "large" or "hawk" does not describe the subject.
NON_VISUAL_TOPICS = (
    "song, sing, call, voice, sound, nest, breed, eat, feed, forage, hunt, prey, diet, live, "
    "inhabit, habitat, found, occur, flock"
)
# A clause about another plumage or species is used only if the text describes nothing else.
OTHER_PLUMAGES = (
    "female, hen, she, juvenile, immature, young, chick, winter, nonbreeding, non breeding, "
    "eclipse, subspecies, morph, unlike, distinguished"
)
MAIN_PLUMAGES = "male, he, adult, breeding, summer, both sexes, drake"
