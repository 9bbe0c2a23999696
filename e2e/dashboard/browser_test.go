//go:build tools

package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// patience is there to end a hung test, not to judge speed.
	patience = time.Minute
	// screenshotsVariable names a folder for pictures of the pages that tests reach.
	screenshotsVariable = "TRIPLANE_SCREENSHOTS"

	enter = kb.Enter
)

var closeBrowser = func() {}

// theBrowser reaches only loopback, to which every name under .test leads.
var theBrowser = sync.OnceValues(func() (context.Context, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("TRIPLANE_CHROMIUM"), "chromium"))
	if err != nil {
		return nil, err
	}
	ctx, end := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.IgnoreCertErrors, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	ctx, _ = chromedp.NewContext(ctx)
	closeBrowser = func() { _ = chromedp.Cancel(ctx); end() }
	return ctx, chromedp.Do(ctx)
})

// tab is a page with storage of its own. Its methods wait for what they need, and fail the test if it never comes.
// So does an exception that the page does not catch, or a breach of its content security policy.
type tab struct {
	t   testing.TB
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

func newTab(t testing.TB) *tab {
	t.Helper()
	shared, err := theBrowser()
	require.NoError(t, err, "start Chromium")
	ctx, end := chromedp.NewContext(shared, chromedp.WithNewBrowserContext())
	b := &tab{t: t, ctx: ctx}
	require.NoError(t, chromedp.Do(ctx))
	call(b, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.resize(1280, 800)

	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Type == chromedp.ConsoleError && m.Source != "network") {
				b.mu.Lock()
				b.faults = append(b.faults, fmt.Sprintf("%s (%s:%d)", m, m.URL, m.Line+1))
				b.mu.Unlock()
			}
		}
	}()
	t.Cleanup(func() {
		assert.Empty(t, b.takeFaults(), "the page's console")
		end()
	})
	return b
}

// takeFaults is for a test that provokes some.
func (b *tab) takeFaults() (faults []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	faults, b.faults = b.faults, nil
	return faults
}

func try[T any](b *tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func do[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := try(b, action)
	require.NoError(b.t, err)
	return result
}

func call[P, R any](b *tab, command cdp.Command[P, R], parameters P) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, command, parameters)
	require.NoError(b.t, err)
}

// eval returns the value of an expression in JavaScript, or what its promise gives.
func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	return do(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// quote makes a string of JavaScript.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return string(quoted)
}

func (b *tab) open(url string) {
	b.t.Helper()
	do(b, chromedp.Navigate(url))
}

// until waits for an expression to be truthy, through any number of navigations.
func (b *tab) until(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		holds, err := try(b, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("waited in vain for %s (%v) on this page:\n%.4000s", expression, err, eval[string](b, "location + '\\n' + document.body.innerText"))
		}
	}
}

// shown is an expression for the visible elements that match a selector.
func shown(selector string) string {
	return "[...document.querySelectorAll(" + quote(selector) + ")].filter(e => e.checkVisibility())"
}

// saying is an expression for the first of those that has some text.
func saying(selector, text string) string {
	return shown(selector) + ".find(e => e.innerText.includes(" + quote(text) + "))"
}

// await waits for an element to be visible.
func (b *tab) await(selector string) {
	b.t.Helper()
	b.until(shown(selector) + ".length")
}

// awaitText waits for a visible element to hold some text.
func (b *tab) awaitText(selector, text string) {
	b.t.Helper()
	b.until(saying(selector, text))
}

// awaitGone waits until no such element is visible.
func (b *tab) awaitGone(selector string) {
	b.t.Helper()
	b.until("!" + shown(selector) + ".length")
}

// texts returns the text of each visible element that matches, at once.
func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, shown(selector)+".map(e => e.innerText.trim())")
}

// click clicks the first element that matches, has some text, and is enabled. The text may be empty.
// The page's own click is used, since a live page may move between aiming a mouse and pressing it.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	b.until("(e => e && !e.disabled && (e.focus(), e.click(), true))(" + saying(selector, text) + ")")
}

// write replaces the text of a field, as pasting does, and presses enter if the text ends in it.
func (b *tab) write(selector, text string) {
	b.t.Helper()
	b.until("(e => e && (e.focus(), e.select(), true))(" + shown(selector) + "[0])")
	text, submit := strings.CutSuffix(text, enter)
	call(b, input.InsertText, input.InsertTextParams{Text: text})
	if submit {
		b.press(enter)
	}
}

// choose picks an option of a select by its value.
func (b *tab) choose(selector, value string) {
	b.t.Helper()
	b.until("(e => e && (e.value = " + quote(value) + ", e.dispatchEvent(new Event('change', {bubbles: true}))))(" + shown(selector) + "[0])")
}

// press presses keys, which chromedp's package kb names.
func (b *tab) press(keys string) {
	b.t.Helper()
	do(b, chromedp.KeyEvent(keys))
}

// download returns the name and the content of the file that an act saves.
func (b *tab) download(act func()) (name, content string) {
	b.t.Helper()
	dir := b.t.TempDir()
	_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir, BrowserContextID: chromedp.FromContext(b.ctx).BrowserContextID,
	})
	require.NoError(b.t, err)
	act()
	var files []os.DirEntry
	require.Eventually(b.t, func() bool {
		files, _ = os.ReadDir(dir)
		return len(files) == 1 && !strings.HasSuffix(files[0].Name(), ".crdownload") && !strings.HasPrefix(files[0].Name(), ".")
	}, patience, 25*time.Millisecond, "nothing was saved")
	saved, err := os.ReadFile(filepath.Join(dir, files[0].Name()))
	require.NoError(b.t, err)
	return files[0].Name(), string(saved)
}

func (b *tab) resize(width, height int64) {
	b.t.Helper()
	do(b, chromedp.EmulateViewport(width, height))
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
}

// look requires that the page fits the width of a phone, and that each of its controls has a name. With
// screenshotsVariable, it saves pictures of the page: light, dark and on a phone.
func (b *tab) look(name string) {
	b.t.Helper()
	b.shoot(name, "light", "dark")
	b.resize(375, 740)
	b.shoot(name+"-phone", "light")
	assert.Zero(b.t, eval[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"), "%s is wider than a phone", name)
	b.resize(1280, 800)
	assert.Empty(b.t, eval[[]string](b, shown("a, button, input, select, textarea")+
		".filter(e => !(e.ariaLabel || e.labels?.length || e.matches('a, button') && e.textContent.trim())).map(e => e.outerHTML)"), "controls with no name")
}

func (b *tab) shoot(name string, schemes ...string) {
	b.t.Helper()
	dir := os.Getenv(screenshotsVariable)
	if dir == "" {
		return
	}
	require.NoError(b.t, os.MkdirAll(dir, 0o755))
	for _, scheme := range slices.Backward(schemes) {
		b.prefer(scheme)
		require.NoError(b.t, os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), do(b, chromedp.FullScreenshot(100)), 0o644))
	}
}
