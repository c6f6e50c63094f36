// Package browser drives a real Chromium through the page of `kiln ui`. It runs in a namespace of the lab, from which no
// route leads out. A tab fails its test if the page throws, breaks its own policy, or asks any other origin for anything.
package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"kiln/e2e/eventually"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
)

// patience ends a step to which the browser never answers.
const patience = time.Minute

// A Tab is one of a browser.
type Tab struct {
	t   testing.TB
	ctx context.Context

	mutex sync.Mutex
	// origin is that of the last address that the test has opened.
	origin     string
	complaints []string
}

// Start starts a browser with an empty profile, and returns its first tab.
func Start(t testing.TB, in *lab.Namespace) *Tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		stock.Missing(t, "Chromium is not installed", "sudo e2e/setup/packages chromium=chromium")
	}
	nsenter, err := exec.LookPath("nsenter")
	if err != nil {
		t.Fatal(err)
	}
	// Chromium gives up all of its requests when an address of its host comes into use.
	eventually.Succeeds(t, func() error {
		if tentative := in.IP("address show tentative up"); strings.Contains(tentative, "inet6") {
			return fmt.Errorf("the browser's host has tentative addresses:\n%s", tentative)
		}
		return nil
	})
	enter := func(cmd *exec.Cmd) {
		cmd.Path = nsenter
		cmd.Args = slices.Concat([]string{"nsenter", "--net=" + in.Path()}, cmd.Args)
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
	// Chromium does not start as root with its sandbox, and the lab needs root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.ModifyCmdFunc(enter),
		chromedp.NoSandbox, chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true))
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	return newTab(ctx, t)
}

// NewTab opens another tab of the same browser.
func (tab *Tab) NewTab() *Tab { return newTab(tab.ctx, tab.t) }

// NewProfile opens a tab that shares nothing with this one, as a colleague's would.
func (tab *Tab) NewProfile() *Tab { return newTab(tab.ctx, tab.t, chromedp.WithNewBrowserContext()) }

func newTab(parent context.Context, t testing.TB, options ...chromedp.ContextOption) *Tab {
	t.Helper()
	tab := &Tab{t: t}
	ctx, cancel := chromedp.NewContext(parent, append(options, chromedp.WithListener(tab.hear))...)
	tab.ctx = ctx
	t.Cleanup(func() {
		cancel()
		tab.mutex.Lock()
		defer tab.mutex.Unlock()
		for _, complaint := range tab.complaints {
			t.Error(complaint)
		}
	})
	tab.check(chromedp.Do(ctx))
	tab.Resize(1360, 820)
	return tab
}

func (tab *Tab) hear(event any) {
	tab.mutex.Lock()
	defer tab.mutex.Unlock()
	complain := func(format string, args ...any) {
		tab.complaints = append(tab.complaints, fmt.Sprintf(format, args...))
	}
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		// The browser draws its own controls from data addresses.
		if !strings.HasPrefix(e.Request.URL, tab.origin) && !strings.HasPrefix(e.Request.URL, "data:") {
			complain("the page asks for %s", e.Request.URL)
		}
	case *network.EventLoadingFailed:
		if e.Type == network.ResourceTypeScript && !e.Canceled {
			complain("a script of the page does not load: %s", e.ErrorText)
		}
	case *runtime.EventExceptionThrown:
		complain("the page throws: %s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception)
	case *runtime.EventConsoleAPICalled:
		complain("the page logs: %s", e.Args[0].Value)
	case *log.EventEntryAdded:
		if e.Entry.Source == "security" {
			complain("the browser reports: %s", e.Entry.Text)
		}
	}
}

func (tab *Tab) check(err error) {
	tab.t.Helper()
	if err != nil {
		tab.t.Fatal(err)
	}
}

func try[T any](tab *Tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(tab.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func do[T any](tab *Tab, action chromedp.Action[T]) T {
	tab.t.Helper()
	result, err := try(tab, action)
	tab.check(err)
	return result
}

// Value returns that of an expression of JavaScript.
func Value[T any](tab *Tab, expression string) T {
	tab.t.Helper()
	return do(tab, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Open loads an address afresh, as if it were pasted into a new tab.
func (tab *Tab) Open(address string) {
	tab.t.Helper()
	do(tab, chromedp.Navigate("about:blank"))
	tab.mutex.Lock()
	tab.origin, _, _ = strings.Cut(address, "#")
	tab.mutex.Unlock()
	tab.Show()
	do(tab, chromedp.Navigate(address))
}

// Show brings the tab to the front. The page rests while it is hidden.
func (tab *Tab) Show() {
	tab.t.Helper()
	_, err := chromedp.Call(tab.ctx, page.BringToFront, struct{}{})
	tab.check(err)
}

// Go changes the address's fragment to a view, such as "map?at=vpc:shop".
func (tab *Tab) Go(view string) {
	tab.t.Helper()
	Value[string](tab, "location.hash = "+strconv.Quote("#/"+view))
}

// Address returns what the address bar shows.
func (tab *Tab) Address() string { return Value[string](tab, "location.href") }

// Await waits until an expression of JavaScript is true.
func (tab *Tab) Await(expression string) {
	tab.t.Helper()
	eventually.Succeeds(tab.t, func() error {
		holds, err := try(tab, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if err != nil || holds {
			return err
		}
		return fmt.Errorf("%s does not hold at %s:\n%s", expression, tab.Address(), tab.Text("body"))
	})
}

// Text returns what the elements of a selector show, with one space for any run of spaces.
// It leaves out the hidden ones, whose innerText is whatever they showed last.
func (tab *Tab) Text(selector string) string {
	tab.t.Helper()
	const script = `[...document.querySelectorAll(%q)].filter((e) => !e.closest("[hidden]")).map((e) => e.innerText).join(" ")`
	text := Value[string](tab, fmt.Sprintf(script, selector))
	return strings.Join(strings.Fields(text), " ")
}

// Sees waits until the elements of a selector show all the texts.
func (tab *Tab) Sees(selector string, texts ...string) {
	tab.t.Helper()
	eventually.Succeeds(tab.t, func() error {
		shown := tab.Text(selector)
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("%s lacks %q at %s:\n%s", selector, text, tab.Address(), tab.Text("body"))
			}
		}
		return nil
	})
}

// A Point is a place in the window.
type Point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// Click uses the mouse on the first element of a selector that shows a text.
func (tab *Tab) Click(selector, text string) {
	tab.t.Helper()
	element := fmt.Sprintf(`[...document.querySelectorAll(%q)].find((e) => e.innerText.includes(%q))`, selector, text)
	tab.Await(element)
	tab.ClickAt(Value[Point](tab, `((e) => {
		e.scrollIntoView({block: "nearest"});
		const box = e.getBoundingClientRect();
		return {x: box.x + box.width / 2, y: box.y + box.height / 2};
	})(`+element+`)`))
}

// ClickAt uses the mouse.
func (tab *Tab) ClickAt(p Point) {
	tab.t.Helper()
	do(tab, chromedp.MouseClickXY(p.X, p.Y))
}

// Type presses keys, which may be those of package kb.
func (tab *Tab) Type(keys string) {
	tab.t.Helper()
	do(tab, chromedp.KeyEvent(keys))
}

// TabTo presses Tab until the focus is on an element of a selector that shows a text.
func (tab *Tab) TabTo(selector, text string) {
	tab.t.Helper()
	const mostPresses = 100
	isThere := fmt.Sprintf(`document.activeElement.matches(%q) && document.activeElement.innerText.includes(%q)`, selector, text)
	for range mostPresses {
		if Value[bool](tab, isThere) {
			return
		}
		tab.Type(kb.Tab)
	}
	tab.t.Fatalf("the keyboard does not reach %s with %q:\n%s", selector, text, tab.Text("body"))
}

// Resize sets the window's size.
func (tab *Tab) Resize(width, height int64) {
	tab.t.Helper()
	do(tab, chromedp.EmulateViewport(width, height))
}

// Prefer sets the system's colours to "light" or "dark".
func (tab *Tab) Prefer(scheme string) {
	tab.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	tab.check(err)
}

// Photograph writes a picture for a person to look at, if KILN_SCREENSHOTS names a directory.
func (tab *Tab) Photograph(name string) {
	tab.t.Helper()
	dir := os.Getenv("KILN_SCREENSHOTS")
	if dir == "" {
		return
	}
	const asPNG = 100
	file := strings.ReplaceAll(tab.t.Name(), "/", "-") + "-" + name + ".png"
	tab.check(os.WriteFile(filepath.Join(dir, file), do(tab, chromedp.FullScreenshot(asPNG)), 0o644))
}

// LinkOf waits for the link that a `kiln ui` prints.
func LinkOf(t testing.TB, ui *lab.Process) (link string) {
	t.Helper()
	eventually.Succeeds(t, func() error {
		link = regexp.MustCompile(`http://\S+#token=\w+\n`).FindString(ui.Log())
		if link == "" {
			return errors.New("kiln ui prints no link:\n" + ui.Log())
		}
		return nil
	})
	return strings.TrimSpace(link)
}
