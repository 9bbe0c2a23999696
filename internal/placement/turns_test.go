package placement

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	plain   = Executor{Name: "plain", Pool: "cpu"}
	special = Executor{Name: "special", Pool: "gpu", Tags: []string{"gpu"}}
)

func TestTenantsTakeTurnsInEachPool(t *testing.T) {
	var turns Turns
	lines := []*Line{
		{Tenant: "a", Backlog: 1000, First: 1, Executors: []Executor{special}},
		{Tenant: "b", Backlog: 1, First: 1001, Executors: []Executor{special}},
		{Tenant: "c", Backlog: 50, First: 1002, Executors: []Executor{special}},
	}
	var served string
	for range 6 {
		line, executor := turns.Next(lines, map[string]int{"special": 1})
		served += line.Tenant
		turns.Serve(executor.Pool, line.Tenant)
		turns.Serve("cpu", "a")
	}
	assert.Equal(t, "bcabca", served)
}

func TestTheOldestJobGoesToThePlainestExecutorThatIsFree(t *testing.T) {
	var turns Turns
	roomy := Executor{Name: "roomy", Pool: "cpu"}
	older := &Line{Tenant: "a", First: 1, Executors: []Executor{special}}
	newer := &Line{Tenant: "a", First: 2, Executors: []Executor{special, plain, roomy}}
	for _, c := range []struct {
		lines    []*Line
		free     map[string]int
		line     *Line
		executor string
	}{
		{[]*Line{newer, older}, map[string]int{"special": 1, "plain": 1}, older, "special"},
		{[]*Line{newer, older}, map[string]int{"plain": 1}, newer, "plain"},
		{[]*Line{newer}, map[string]int{"special": 9, "plain": 1, "roomy": 2}, newer, "roomy"},
		{[]*Line{newer}, map[string]int{"special": 1, "plain": 0}, newer, "special"},
		{[]*Line{older}, map[string]int{"special": -1, "plain": 1}, nil, ""},
	} {
		line, executor := turns.Next(c.lines, c.free)
		assert.Same(t, c.line, line, c.free)
		assert.Equal(t, c.executor, executor.Name, c.free)
	}
}
