package seawallyaml_test

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/seawall-go/seawall/contrib/seawallyaml"
)

var update = flag.Bool("update", false, "write schema.json again")

func TestSchemaIsUpToDate(t *testing.T) {
	want, err := json.MarshalIndent(seawallyaml.BuildSchema(t), "", "  ")
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile("schema.json", append(want, '\n'), 0o600))
	}
	stored, err := os.ReadFile("schema.json")
	require.NoError(t, err)
	assert.True(t, string(want)+"\n" == string(stored), "a Config or its comments changed; run: go test -run TestSchemaIsUpToDate . -update")
}

func TestSchemaAgreesWithParse(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("schema.json")
	require.NoError(t, err)
	validate := func(file string) error {
		var document any
		require.NoError(t, yaml.Unmarshal([]byte(file), &document))
		return schema.Validate(document)
	}
	assert.NoError(t, validate(sample(t)))
	assert.NoError(t, validate(billing("chaos: {error_rate: 0}", "timeout: {reserve: 0s, total: 0.5s}", "retry: false")))
	assert.NoError(t, validate(billing("rate_limit.rate: 48", "retry.budget.burst: 5")))
	for _, c := range mistakes {
		if !c.beyondSchema {
			assert.Error(t, validate(c.file), c.name)
		}
	}
}

func TestManualHasEveryKeyAndItsFilesParse(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	blocks := strings.Split(string(page), "```yaml\n")[1:]
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		file, _, _ := strings.Cut(block, "```")
		parse(t, file)
	}
	for _, name := range seawallyaml.KeyNames() {
		assert.Contains(t, string(page), "`"+name+"`", "docs/configuration.md lacks a key")
	}
}
