# shellcheck shell=bash
# Sourced: writes toy data for tagging and for embedding.

# conll FILE SEED. An entity is an r with the s after it, or a lone t. Some sentences need several windows.
conll() {
  awk -v seed="$2" 'function draw(n) { seed = (seed * 1103 + 12345) % 65521; return seed % n }
  BEGIN {
    for (i = 0; i < 48; ++i) {
      if (i % 8 == 0) print "-DOCSTART- O\n"
      for (w = i % 6 ? 4 + draw(8) : 60; w > 0; --w) {
        kind = draw(7)
        print kind == 0 ? "r B-one\nss I-one" : kind == 1 ? "t B-two" : substr("abcdefgh", 1 + draw(7), 1 + draw(2)) " O"
      }
      print ""
    }
  }' > "$1"
}

# pairs FILE. An anchor's letter is 13 places before that of its positive.
pairs() {
  awk 'BEGIN { print "anchor,positive,negative"
    for (i = 0; i < 52; ++i) printf "%c %c,%c,%c\n", 97 + i % 13, 97 + i % 4, 110 + i % 13, 110 + (i + 5) % 13 }' > "$1"
}
