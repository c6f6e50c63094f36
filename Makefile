# sudo resets PATH, which may then lack Go.
export PATH := $(PATH):/usr/local/go/bin:/usr/sbin:/sbin
export CGO_ENABLED := 0
# Go refuses to build where git will not tell it the commit.
STAMP := $(shell git rev-parse HEAD >/dev/null 2>&1 || echo -buildvcs=false)
# The linter's cache names files by their paths, so one that another checkout has filled gives false findings.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

.PHONY: build check demo lab lab-down package image vagrant test test-long test-older test-race test-faults test-soak test-upgrade test-chart test-conformance test-clouds test-migration test-vm fuzz bench lint lab-tools test-tools

# The suites share the machine's cores, and some of their waits would run out side by side.
.NOTPARALLEL:

# The tag leaves out a part of gRPC, which GoBGP imports, that would keep every method of every type in the binary.
build:
	go build $(or $(STAMP),-buildvcs=true) -tags=grpcnotrace -trimpath -ldflags=-s -o bin/kiln .

ARCHES ?= amd64 arm64
package: build
	config/packaging/build dist $(ARCHES)

IMAGE ?= localhost/kiln:dev
image:
	config/packaging/image dist/kiln-image.tar $(IMAGE) $(ARCHES)

# The second pass finds the workloads of all machines.
vagrant: build
	e2e/vagrant/prepare e2e/vagrant/build
	cd e2e && vagrant up && vagrant/join && for machine in c1 c2 c3 w1 w2 c1 c2 c3 w1; do vagrant ssh $$machine -c 'sudo bash /lab/smoke' || exit; done

# The demo runs as a program of its own, so that Ctrl-C waits for it to clean up.
demo lab lab-down: build lab-tools
	go build $(STAMP) -trimpath -o bin/kiln-demo ./e2e/demo
	@KILN_STOCK_RELEASE=25.03 KILN_BIN=$(CURDIR)/bin/kiln exec bin/kiln-demo $@

PROGRAMS := KILN_KUBERNETES=$$(e2e/setup/kubernetes) KILN_COREDNS=$$(e2e/setup/coredns)
GO_TEST := $(PROGRAMS) KILN_BIN=$(CURDIR)/bin/kiln go test $(STAMP) -trimpath -count=1
# One subject at a time, so that there are never more labs than -parallel says.
TEST_SCENARIOS := $(GO_TEST) -p=1

# The linter takes the time that the scenarios spend waiting.
test: build test-tools
	$(GO_TEST) $$(go list $(STAMP) ./... | grep -vE '/e2e/(scenarios/|clouds|chart)'); failed=$$?; \
		nice -n 19 make -s lint STAMP=$(STAMP) & linter=$$!; \
		$(TEST_SCENARIOS) -parallel=4 -timeout=15m ./e2e/scenarios/... || failed=1; \
		$(TEST_SCENARIOS) -run=GivesAClusterItsNetwork/central ./e2e/chart || failed=1; \
		wait $$linter && exit $$failed

# What needs no root, without the judge's three long searches. Raft's tests mostly wait, and so go first.
check: lint
	go test $(STAMP) -trimpath -vet=off -skip='TestDamaged|TestEveryWayToAService' ./raft \
		$$(go list $(STAMP) ./... | grep -vxE 'kiln/e2e/(scenarios/.*|bench|clouds|chart)')

test-long: test-older test-race test-faults test-soak test-upgrade test-chart test-conformance test-clouds test-migration test-vm

# make test has stock OVN 26.03 in the mixes, and this 25.03.
test-older: build test-tools
	KILN_STOCK_RELEASE=25.03 $(TEST_SCENARIOS) -parallel=4 -timeout=30m ./e2e/scenarios/logical ./e2e/scenarios/database

# Without KILN_BIN, the scenarios build a kiln that has the race detector too. That leaves
# no cores for a second package, and each command would sleep for a second as it ends.
test-race: test-tools
	@e2e/setup/packages gcc=gcc
	$(PROGRAMS) CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test $(STAMP) -race -p=1 -count=1 -timeout=90m \
		$$(go list $(STAMP) ./... | grep -vE '/e2e/(clouds|chart)')

test-faults: build test-tools
	$(TEST_SCENARIOS) -timeout=60m ./e2e/scenarios/database -run=UnderFaults -rounds=200
	$(TEST_SCENARIOS) -timeout=60m ./e2e/scenarios/logical -run=AgreesWithStock -configurations=100
	$(TEST_SCENARIOS) -timeout=60m ./e2e/scenarios/traffic -run=TheMatrix -cells=1000
	go test $(STAMP) -trimpath -count=1 -timeout=60m ./e2e/judge -run=Damaged -seeds=60

SOAK ?= 30m
test-soak: build test-tools
	$(TEST_SCENARIOS) -timeout=90m ./e2e/scenarios/operations -run=ChurnAndFaults -soak=$(SOAK)

# FROM names the commit to upgrade from.
test-upgrade: build test-tools
	previous=$$(e2e/setup/previous $(FROM)) && $(TEST_SCENARIOS) ./e2e/scenarios/operations -run=RollingUpgrade -previous="$$previous"

# ONLY selects tests.
test-chart: build test-tools
	$(TEST_SCENARIOS) -parallel=1 -timeout=90m -run='$(ONLY)' ./e2e/chart
	KILN_LAB_CHART=true $(TEST_SCENARIOS) -parallel=1 -run='$(or $(ONLY),^Test(Kubernetes|LoadBalancerAddressesInKubernetes)$$)' \
		./e2e/scenarios/pods ./e2e/scenarios/traffic

# ONLY selects cases, such as Cyclonus/017, and CHART installs kiln by Helm.
# The suites take minutes to compile, so their module is linted here, and not by lint.
test-conformance: build test-tools
	linter=$$(e2e/setup/linter) && cd e2e/conformance && go vet $(STAMP) -trimpath ./... && \
		GOFLAGS="$$GOFLAGS $(STAMP) -trimpath" $$linter run --timeout=15m
	CI=true KILN_LAB_CHART=$(CHART) KILN_KUBERNETES=$$(e2e/setup/kubernetes) KILN_BIN=$(CURDIR)/bin/kiln \
		go -C e2e/conformance test $(STAMP) -trimpath -count=1 -timeout=90m -v -run='$(ONLY)' . $(if $(ZONES),-zones)

# ONLY selects a cloud, such as Incus or Neutron/kiln.
test-clouds: build test-tools
	KILN_CLOUDS=$$(e2e/setup/clouds) $(TEST_SCENARIOS) -parallel=2 -timeout=60m -run='$(ONLY)' ./e2e/clouds

test-migration: build lab-tools
	@e2e/setup/packages qemu-system-x86_64=qemu-system-x86 busybox=busybox-static xz=xz-utils
	$(TEST_SCENARIOS) -v -timeout=15m ./e2e/scenarios/pods -run=AGuestMigrates -guest="$$(e2e/setup/guest)"

test-vm: build lab-tools
	@e2e/setup/packages qemu-system-x86_64=qemu-system-x86 mkfs.ext4=e2fsprogs vagrant=vagrant vagrant-libvirt
	e2e/vagrant/validate
	e2e/vm/run

# The limit on memory, in kB, makes a failure of an input that runs away with it.
FUZZ ?= 10m
fuzz:
	ulimit -d 2000000 && grep -rEo --include='*_test.go' '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		go test $(STAMP) -trimpath -run='^$$' -fuzz="^$$name$$" -fuzztime=$(FUZZ) -fuzzminimizetime=200x "$${file%/*}" || exit; done

# ONLY selects a part, such as large/kiln. The other figures stay from the last run.
bench: build lab-tools
	@e2e/setup/stock-ovn sid
	@e2e/setup/packages containernetworking-plugins openssl=openssl busybox=busybox-static
	KILN_KUBERNETES=$$(e2e/setup/kubernetes) KILN_BIN=$(CURDIR)/bin/kiln go test $(STAMP) -trimpath -run='^$$' -bench='BesideStock/$(ONLY)' -benchtime=1x -timeout=3h ./e2e/bench

lint:
	go vet $(STAMP) -trimpath ./...
	linter=$$(e2e/setup/linter) && GOFLAGS="$$GOFLAGS $(STAMP) -trimpath" $$linter run --timeout=15m

lab-tools:
	@test "$$(id -u)" = 0 || { echo "this needs root, for network namespaces: run it with sudo" >&2; exit 1; }
	@e2e/setup/packages ip=iproute2 ping=iputils-ping flock=util-linux
	@e2e/setup/stock-ovn

test-tools: lab-tools
	@e2e/setup/stock-ovn sid
	@e2e/setup/nfpm >/dev/null
	@e2e/setup/helm >/dev/null
	@e2e/setup/host-programs
	@e2e/setup/packages podman=podman runc=runc busybox=busybox-static systemd-analyze=systemd openssl=openssl containerd=containerd nft=nftables iptables=iptables frr keepalived=keepalived containernetworking-plugins python3-ovsdbapp
	@e2e/setup/packages chromium=chromium
