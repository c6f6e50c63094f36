package northd

import "kiln/datapath/lflow"

// A stage is one table of a pipeline. The names are ovn-northd's where it has
// such a stage, so that a trace reads the same.
type stage struct {
	pipeline lflow.Pipeline
	table    int64
	name     string
}

var (
	switchCheckSource = stage{lflow.Ingress, 0, "ls_in_check_port_sec"}
	switchAdmit       = stage{lflow.Ingress, 1, "ls_in_apply_port_sec"}
	switchLookupMAC   = stage{lflow.Ingress, 2, "ls_in_lookup_fdb"}
	switchLearnMAC    = stage{lflow.Ingress, 3, "ls_in_put_fdb"}
	switchTrackIn     = stage{lflow.Ingress, 4, "ls_in_pre_acl"}
	switchJudgeIn     = stage{lflow.Ingress, 5, "ls_in_acl_eval"}
	switchActIn       = stage{lflow.Ingress, 6, "ls_in_acl_action"}
	switchQoSIn       = stage{lflow.Ingress, 7, "ls_in_qos"}
	switchRecall      = stage{lflow.Ingress, 8, "ls_in_lb_aff_check"}
	switchBalance     = stage{lflow.Ingress, 9, "ls_in_lb"}
	switchRemember    = stage{lflow.Ingress, 10, "ls_in_lb_aff_learn"}
	switchFindHairpin = stage{lflow.Ingress, 11, "ls_in_pre_hairpin"}
	switchNATHairpin  = stage{lflow.Ingress, 12, "ls_in_nat_hairpin"}
	switchHairpin     = stage{lflow.Ingress, 13, "ls_in_hairpin"}
	switchJudgeLate   = stage{lflow.Ingress, 14, "ls_in_acl_after_lb_eval"}
	switchActLate     = stage{lflow.Ingress, 15, "ls_in_acl_after_lb_action"}
	switchCommitIn    = stage{lflow.Ingress, 16, "ls_in_stateful"}
	switchRespond     = stage{lflow.Ingress, 17, "ls_in_arp_rsp"}
	switchAsk         = stage{lflow.Ingress, 18, "ls_in_services"}
	switchAnswer      = stage{lflow.Ingress, 19, "ls_in_service_response"}
	switchForward     = stage{lflow.Ingress, 20, "ls_in_l2_lkup"}
	switchUnknown     = stage{lflow.Ingress, 21, "ls_in_l2_unknown"}
	switchReject      = stage{lflow.Ingress, 22, "ls_in_reject"}

	switchTrackOut    = stage{lflow.Egress, 0, "ls_out_pre_acl"}
	switchJudgeOut    = stage{lflow.Egress, 1, "ls_out_acl_eval"}
	switchActOut      = stage{lflow.Egress, 2, "ls_out_acl_action"}
	switchQoSOut      = stage{lflow.Egress, 3, "ls_out_qos"}
	switchCommitOut   = stage{lflow.Egress, 4, "ls_out_stateful"}
	switchCheckTarget = stage{lflow.Egress, 5, "ls_out_check_port_sec"}
	switchDeliver     = stage{lflow.Egress, 6, "ls_out_apply_port_sec"}

	routerAdmit          = stage{lflow.Ingress, 0, "lr_in_admission"}
	routerLookupNeighbor = stage{lflow.Ingress, 1, "lr_in_lookup_neighbor"}
	routerLearnNeighbor  = stage{lflow.Ingress, 2, "lr_in_learn_neighbor"}
	routerInput          = stage{lflow.Ingress, 3, "lr_in_ip_input"}
	routerUnSNAT         = stage{lflow.Ingress, 4, "lr_in_unsnat"}
	routerLocate         = stage{lflow.Ingress, 5, "lr_in_post_unsnat"}
	routerTrack          = stage{lflow.Ingress, 6, "lr_in_defrag"}
	routerRecall         = stage{lflow.Ingress, 7, "lr_in_lb_aff_check"}
	routerDNAT           = stage{lflow.Ingress, 8, "lr_in_dnat"}
	routerRemember       = stage{lflow.Ingress, 9, "lr_in_lb_aff_learn"}
	routerNoteHop        = stage{lflow.Ingress, 10, "lr_in_ecmp_stateful"}
	routerRoute          = stage{lflow.Ingress, 11, "lr_in_ip_routing"}
	routerChooseRoute    = stage{lflow.Ingress, 12, "lr_in_ip_routing_ecmp"}
	routerPolicy         = stage{lflow.Ingress, 13, "lr_in_policy"}
	routerChoosePolicy   = stage{lflow.Ingress, 14, "lr_in_policy_ecmp"}
	routerResolve        = stage{lflow.Ingress, 15, "lr_in_arp_resolve"}
	routerCheckLength    = stage{lflow.Ingress, 16, "lr_in_chk_pkt_len"}
	routerTooBig         = stage{lflow.Ingress, 17, "lr_in_larger_pkts"}
	routerRedirect       = stage{lflow.Ingress, 18, "lr_in_gw_redirect"}
	routerSolicit        = stage{lflow.Ingress, 19, "lr_in_arp_request"}
	routerAdvertise      = stage{lflow.Ingress, 20, "lr_in_nd_ra_response"}
	routerReject         = stage{lflow.Ingress, 21, "lr_in_reject"}

	routerUnDNAT     = stage{lflow.Egress, 0, "lr_out_undnat"}
	routerPostUnDNAT = stage{lflow.Egress, 1, "lr_out_post_undnat"}
	routerSNAT       = stage{lflow.Egress, 2, "lr_out_snat"}
	routerPostSNAT   = stage{lflow.Egress, 3, "lr_out_post_snat"}
	routerLoop       = stage{lflow.Egress, 4, "lr_out_egr_loop"}
	routerDeliver    = stage{lflow.Egress, 5, "lr_out_delivery"}
)

func jumpTo(s stage) lflow.Action { return lflow.NextTable(s.pipeline, int(s.table)) }

// A switch's registers. A load balancer also has reg2, reg4 and xxreg1, as a chassis expects.
var (
	answered     = lflow.Reg(0).Bit(3)
	hairpin      = lflow.Reg(0).Bit(6)
	macKnown     = lflow.Reg(0).Bit(11)
	hairpinReply = lflow.Reg(0).Bit(12)
	insecure     = lflow.Reg(0).Bit(15)
	fromRouter   = lflow.Reg(0).Bit(18)
	fragmented   = lflow.Reg(0).Bit(19)
	toHost       = lflow.Reg(0).Bit(20)
	verdict      = lflow.Reg(8).Bits(16, 17)
	tier         = lflow.Reg(8).Bits(30, 31)
	hasAffinity  = lflow.Reg(9).Bit(6)
)

// A router's registers, with hasAffinity. A chassis looks for the next hop in reg0 or xxreg0.
var (
	// inportMAC lasts until there is a next hop.
	inportMAC = lflow.XReg(0).AsMAC()
	// arpSource is the router's own address on the next hop's network.
	arpSource  = lflow.Reg(5).AsIP()
	routeTable = lflow.Reg(8).Bits(0, 15)
	chosenHop  = lflow.Reg(8).Bits(16, 31)
	// ownPacket marks one that the router made, or sent to itself.
	ownPacket     = lflow.Reg(9).Bit(0)
	tooBig        = lflow.Reg(9).Bit(1)
	neighborKnown = lflow.Reg(9).Bit(2)
	worthLearning = lflow.Reg(9).Bit(3)
	// onGateway means that this chassis keeps the router's connections.
	onGateway  = lflow.Reg(9).Bit(4)
	advertised = lflow.Reg(9).Bit(5)
	// viaGateway keeps a floating address from leaving by its own chassis.
	viaGateway  = lflow.Reg(9).Bit(7)
	hopIsIPv4   = lflow.Reg(9).Bit(9)
	policyChain = lflow.Reg(9).Bits(16, 31)
)

func nextHop(f lflow.Family) lflow.IPField { return lflow.Pick(f, lflow.Reg(0), lflow.XXReg(0)).AsIP() }

func hopIs(f lflow.Family) lflow.Match { return hopIsIPv4.Is(f == lflow.IPv4) }

var families = []lflow.Family{lflow.IPv4, lflow.IPv6}

// noPort is the name that the outport has while it is not set.
const noPort = "none"

// declareDefaults lets a packet through each stage that has nothing for it.
func (n *northd) declareDefaults() {
	for kind, stages := range map[datapathKind][]stage{
		switchKind: {
			switchAdmit, switchLookupMAC, switchLearnMAC, switchJudgeIn, switchActIn, switchQoSIn, switchRecall, switchBalance, switchRemember,
			switchFindHairpin, switchNATHairpin, switchHairpin, switchJudgeLate, switchActLate, switchCommitIn, switchRespond, switchAsk, switchAnswer,
			switchJudgeOut, switchActOut, switchQoSOut, switchCommitOut,
		},
		routerKind: {
			routerInput, routerUnSNAT, routerLocate, routerTrack, routerRecall, routerDNAT, routerRemember, routerNoteHop, routerCheckLength, routerTooBig,
			routerRedirect, routerUnDNAT, routerPostUnDNAT, routerSNAT, routerPostSNAT, routerLoop,
		},
	} {
		n.onEvery(kind, "defaults", func(f flowSet) {
			for _, s := range stages {
				f.add(s, 0, lflow.True, lflow.Next)
			}
		})
	}
}
