package manual

import (
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
)

func checkLinks(p page) (faults []string) {
	for _, link := range p.links {
		if anchor, own := strings.CutPrefix(link.text, "#"); !own {
			faults = append(faults, deadLinks(path.Dir(p.path), []mention{link})...)
		} else if !p.anchors[anchor] {
			faults = append(faults, link.fault("this page has no heading %s", link.text))
		}
	}
	return faults
}

// deadLinks follows links from a folder. Those to other sites are left alone, since tests stay on the machine.
func deadLinks(dir string, links []mention) (faults []string) {
	for _, link := range links {
		to, err := url.Parse(link.text)
		if err == nil && to.IsAbs() {
			continue
		}
		if err == nil {
			_, err = fs.Stat(project, path.Join(dir, to.Path))
		}
		if err != nil {
			faults = append(faults, link.fault("%v", err))
		} else if to.Fragment != "" {
			if target, _ := readPage(path.Join(dir, to.Path)); !target.anchors[to.Fragment] { // a folder has no headings
				faults = append(faults, link.fault("%s has no heading #%s", to.Path, to.Fragment))
			}
		}
	}
	return faults
}

func unlisted(readme page, all []page) (paths []string) {
	for _, p := range all {
		if path.Dir(p.path) == "docs" && !slices.ContainsFunc(readme.links, func(link mention) bool { return link.text == p.path }) {
			paths = append(paths, p.path)
		}
	}
	return paths
}
