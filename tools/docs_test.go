package tools_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("..")
	goBlock    = regexp.MustCompile("(?ms)^[ \t]*```go\n(.*?)^[ \t]*```")
	codeBlock  = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```|`[^`\n]*`")
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^a-z0-9 _-]`)
)

func filesEndingIn(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := make(map[string]string)
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		files[name] = string(text)
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

// normalized drops blank lines, and folds the spaces that gofmt aligns with.
func normalized(code string) string {
	var text strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			text.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return text.String() + "\n"
}

// The two test targets compile every Go file, so a block that stands in one compiles.
func TestCodeInDocsIsCompiled(t *testing.T) {
	var compiled strings.Builder
	for _, source := range filesEndingIn(t, ".go") {
		compiled.WriteString(normalized(source) + "\x00")
	}
	blocks := 0
	for name, page := range filesEndingIn(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(page, -1) {
			blocks++
			if !strings.Contains(compiled.String(), normalized(block[1])) {
				t.Errorf("%s: this block is in no Go file:\n%s", name, block[1])
			}
		}
	}
	assert.Positive(t, blocks)
}

func TestLinksInDocsLeadSomewhere(t *testing.T) {
	pages := filesEndingIn(t, ".md")
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			target, anchor := name, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			_, err := fs.Stat(repository, target)
			if assert.NoError(t, err, name) && anchor != "" {
				assert.Contains(t, anchorsOf(pages[target]), anchor, "%s links to %s", name, target)
			}
		}
	}
}

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}
