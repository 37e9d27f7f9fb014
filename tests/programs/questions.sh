# shellcheck shell=bash
# Sourced: writes toy questions in $scratch. An answer runs from an r to a t, in a passage of several windows.

# squad FILE SEED SHARE_WITHOUT_ANSWER
squad() {
  awk -v seed="$2" -v none="$3" 'function draw(n) { seed = (seed * 1103 + 12345) % 65521; return seed % n }
  BEGIN {
    printf "{\"data\": [{\"paragraphs\": ["
    for (i = 0; i < 60; ++i) {
      text = "é"; count = 1; at = draw(100) < 100 * none ? -1 : draw(45); answers = ""
      for (w = 0; w < 45; ++w) {
        word = w == at ? (draw(2) ? "r s t" : "R  t") : substr("abcdefgh", 1 + draw(8), 1)
        if (w == at) answers = "{\"text\": \"" word "\", \"answer_start\": " count + 1 "}"
        text = text " " word; count += 1 + length(word)
      }
      printf "%s\n{\"context\": \"%s\", \"qas\": [{\"id\": \"q%d\", \"question\": \"k l\", \"answers\": [%s]}]}", i ? "," : "", text, i, answers
    }
    print "]}]}"
  }' > "${scratch:?}/$1"
}

# natural FILE SEED. Of six paragraphs, one has a short answer, is a long one (it has an m) or says yes (an n); or none.
natural() {
  awk -v seed="$2" 'function draw(n) { seed = (seed * 1103 + 12345) % 65521; return seed % n }
  function span(first, end) { return "{\"start_token\": " first ", \"end_token\": " end "}" }
  BEGIN {
    for (i = 0; i < 80; ++i) {
      kind = i % 4; chosen = kind == 3 ? -1 : draw(6); text = "<H1> a </H1>"; candidates = ""
      for (p = 0; p < 6; ++p) {
        text = text " " (p == chosen && kind > 0 ? "<Ul>" : "<P>")
        for (w = 0; w < 5; ++w) text = text " " (p != chosen || w < 2 || w > 3 ? substr("abcdefgh", 1 + draw(8), 1) : substr("rtmmnn", 2 * kind + w - 1, 1))
        text = text " </P>"; candidates = candidates (p ? ", " : "") span(3 + 7 * p, 10 + 7 * p)
      }
      first = 3 + 7 * chosen
      printf "{\"example_id\": -90000000000000000%02d, \"question_text\": \"k\", \"document_text\": \"%s\", \"long_answer_candidates\": [%s], ", i, text, candidates
      printf "\"annotations\": [{\"long_answer\": %s, \"short_answers\": [%s], \"yes_no_answer\": \"%s\"}]}\n", chosen < 0 ? span(-1, -1) : span(first, first + 7), kind == 0 ? span(first + 3, first + 5) : "", kind == 2 ? "YES" : "NONE"
    }
  }' > "$scratch/$1"
}
