package guide

import (
	"slices"
	"strings"
	"testing"
)

func TestCommandsAreReadAsAShellWould(t *testing.T) {
	blocks := blocksOf(strings.ReplaceAll(`## First
1. Do it:

   ~~~console
   a# cat >file <<END
   # a comment
   b# no prompt
   END
   $ one \
     two |
     three
   four
   ~~~
## Second
~~~yaml
~~~
`, "~", "`"))
	if len(blocks) != 2 || blocks[0].heading != "First" || blocks[1] != (block{heading: "Second", language: "yaml"}) {
		t.Fatalf("got %q", blocks)
	}
	want := []step{
		{host: "a", command: "cat >file <<END\n# a comment\nb# no prompt\nEND\n"},
		{command: "one \\\n  two |\n  three\n", shown: "four\n"},
	}
	got := stepsOf(blocks[0].text)
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyWhatChangesMayDiffer(t *testing.T) {
	const output = "a is ready (kiln v1.2.3-x)\n\n12:00:01  10.0.0.1  dropped"
	for shown, want := range map[string]bool{
		"a is ready (kiln v0.0.0) 09:09:09 10.0.0.1 dropped\n": true,
		"a is ready ...\n...\ndropped\n":                       true,
		"...":                                                  true,
		"":                                                     false,
		"a is ready":                                           false,
		"... ready":                                            false,
		"... dropped ... ready ...":                            false,
		"... 10.0.0.2 dropped":                                 false,
	} {
		if matches(output, shown) != want {
			t.Errorf("%q should give %v", shown, want)
		}
	}
}
