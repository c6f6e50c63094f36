package nft_test

import (
	"fmt"
	"net/netip"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kiln/datapath/nft"
	"kiln/e2e/stock"
)

// The program nft reads back what was written, in a namespace that ends with the test's thread.
func TestALargeTableIsWrittenWholeAndThenByDifference(t *testing.T) {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		stock.Missing(t, "there is no right to make a namespace", "run it with sudo")
	}
	const size = 3000
	services := nft.Set{Name: "services", By: nft.Endpoint, IsMap: true}
	table := nft.NewTable("test", services.Both()...)
	put := func(i int, exists bool) {
		at, chain := netip.AddrPortFrom(netip.MustParseAddr("fd00::1"), uint16(i)), fmt.Sprint("c", i)
		table.Put(nft.Item{Chain: chain},
			nft.Content{Rules: []nft.Rule{{nft.Protocol(unix.IPPROTO_TCP), nft.OneIn(2), nft.DNAT(at)}, {nft.Drop}}}, exists)
		table.Put(services.Endpoint(unix.IPPROTO_TCP, at), nft.Content{Verdict: nft.Goto(chain)}, exists)
	}
	expect := func(chains int) {
		t.Helper()
		if err := table.Sync(); err != nil {
			t.Fatal(err)
		}
		out, err := exec.Command("nft", "list ruleset").CombinedOutput()
		if text := string(out); err != nil || strings.Count(text, "dnat ip6 to [fd00::1]:") != chains ||
			!strings.Contains(text, "fd00::1 . tcp . 2 : goto c2") {
			t.Fatalf("expected %d chains: %v\n%.2000s", chains, err, text)
		}
	}
	for i := range size {
		put(1+i, true)
	}
	expect(size)
	put(1, false)
	put(2, true)
	expect(size - 1)
	defer table.Close()
	for _, c := range []struct {
		command  string
		rewrites int
	}{
		{"add table inet other; add chain inet other c3; add rule inet other c3 drop", 0},
		{"add table ip test; add chain ip test c3", 0},
		{"flush chain inet test c3", 1},
		{"delete table inet other", 0},
		{"flush ruleset", 1},
	} {
		before, changes := table.Rewrites(), table.ChangesByOthers()
		if out, err := exec.Command("nft", c.command).CombinedOutput(); err != nil {
			t.Fatal(err, string(out))
		}
		expect(size - 1)
		if table.ChangesByOthers() == changes {
			t.Errorf("%q went unnoticed", c.command)
		}
		if table.Rewrites()-before != c.rewrites {
			t.Errorf("after %q the table was written %d times", c.command, table.Rewrites()-before)
		}
	}
}

func TestNetworksComeAndGoBesideTheirNeighbours(t *testing.T) {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		stock.Missing(t, "there is no right to make a namespace", "run it with sudo")
	}
	networks := nft.Set{Name: "networks", By: nft.Source, IsMap: true, OfNetworks: true}
	table := nft.NewTable("test", networks.Both()...)
	defer table.Close()
	var before []string
	for _, texts := range [][]string{
		{"10.0.1.0/24", "10.0.3.0/24", "fd00::/64", "255.255.255.0/24"},
		{"10.0.0.0/24", "10.0.1.0/24", "10.0.2.0/24", "10.0.3.0/24", "fd00::/64", "fd00:0:0:1::/64"},
		{"10.0.0.0/24", "10.0.2.0/24", "10.0.3.0/24", "fd00::/63"},
		{"10.0.0.0/22"},
		{"10.0.0.0/23", "10.0.3.0/24"},
	} {
		for _, text := range before {
			table.Put(networks.Network(netip.MustParsePrefix(text)), nft.Content{}, false)
		}
		for _, text := range texts {
			table.Put(networks.Network(netip.MustParsePrefix(text)), nft.Content{Verdict: nft.Drop}, true)
		}
		before = texts
		if err := table.Sync(); err != nil {
			t.Fatal(texts, err)
		}
		out, err := exec.Command("nft", "list ruleset").CombinedOutput()
		for _, text := range texts {
			if err != nil || !strings.Contains(string(out), text+" : drop") || strings.Count(string(out), "drop") != len(texts) {
				t.Fatalf("expected %v: %v\n%s", texts, err, out)
			}
		}
	}
}
