package view

import "strings"

// Patch prints a patch. A pipe gets its exact bytes. A terminal gets colours, and none of the control
// characters with which a job could hide a line from its reviewer.
func (s *Screen) Patch(patch []byte) error {
	if !isTerminal(s.out) {
		_, err := s.out.Write(patch)
		return err
	}
	for line := range strings.Lines(string(patch)) {
		colour := map[byte]Colour{'+': Green, '-': Red, '@': Dim, 'd': Bold}[line[0]]
		s.Say(colour, "%s", strings.ReplaceAll(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), "\t", "    "))
	}
	return nil
}
