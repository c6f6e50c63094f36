// Package pipeline declares the stages and the register bits of the logical flows, and checks that none overlap.
package pipeline

import "kiln/datapath/lflow"

// A Stage is one table of a pipeline. The names are ovn-northd's where it has
// such a stage, so that a trace reads the same.
type Stage struct {
	Pipeline lflow.Pipeline
	Table    int64
	Name     string
}

// The stages of switches, and those of routers.
var (
	SwitchInCheckPortSec     = onSwitch.stage(lflow.Ingress, 0, "ls_in_check_port_sec")
	SwitchInApplyPortSec     = onSwitch.stage(lflow.Ingress, 1, "ls_in_apply_port_sec")
	SwitchInLookupFDB        = onSwitch.stage(lflow.Ingress, 2, "ls_in_lookup_fdb")
	SwitchInPutFDB           = onSwitch.stage(lflow.Ingress, 3, "ls_in_put_fdb")
	SwitchInPreACL           = onSwitch.stage(lflow.Ingress, 4, "ls_in_pre_acl")
	SwitchInACLEval          = onSwitch.stage(lflow.Ingress, 5, "ls_in_acl_eval")
	SwitchInACLAction        = onSwitch.stage(lflow.Ingress, 6, "ls_in_acl_action")
	SwitchInQoS              = onSwitch.stage(lflow.Ingress, 7, "ls_in_qos")
	SwitchInLBAffinityCheck  = onSwitch.stage(lflow.Ingress, 8, "ls_in_lb_aff_check")
	SwitchInLB               = onSwitch.stage(lflow.Ingress, 9, "ls_in_lb")
	SwitchInLBAffinityLearn  = onSwitch.stage(lflow.Ingress, 10, "ls_in_lb_aff_learn")
	SwitchInPreHairpin       = onSwitch.stage(lflow.Ingress, 11, "ls_in_pre_hairpin")
	SwitchInNATHairpin       = onSwitch.stage(lflow.Ingress, 12, "ls_in_nat_hairpin")
	SwitchInHairpin          = onSwitch.stage(lflow.Ingress, 13, "ls_in_hairpin")
	SwitchInACLAfterLBEval   = onSwitch.stage(lflow.Ingress, 14, "ls_in_acl_after_lb_eval")
	SwitchInACLAfterLBAction = onSwitch.stage(lflow.Ingress, 15, "ls_in_acl_after_lb_action")
	SwitchInStateful         = onSwitch.stage(lflow.Ingress, 16, "ls_in_stateful")
	SwitchInARPResponse      = onSwitch.stage(lflow.Ingress, 17, "ls_in_arp_rsp")
	SwitchInServices         = onSwitch.stage(lflow.Ingress, 18, "ls_in_services")
	SwitchInServiceResponse  = onSwitch.stage(lflow.Ingress, 19, "ls_in_service_response")
	SwitchInL2Lookup         = onSwitch.stage(lflow.Ingress, 20, "ls_in_l2_lkup")
	SwitchInL2Unknown        = onSwitch.stage(lflow.Ingress, 21, "ls_in_l2_unknown")
	SwitchInReject           = onSwitch.stage(lflow.Ingress, 22, "ls_in_reject")

	SwitchOutPreACL       = onSwitch.stage(lflow.Egress, 0, "ls_out_pre_acl")
	SwitchOutACLEval      = onSwitch.stage(lflow.Egress, 1, "ls_out_acl_eval")
	SwitchOutACLAction    = onSwitch.stage(lflow.Egress, 2, "ls_out_acl_action")
	SwitchOutQoS          = onSwitch.stage(lflow.Egress, 3, "ls_out_qos")
	SwitchOutStateful     = onSwitch.stage(lflow.Egress, 4, "ls_out_stateful")
	SwitchOutCheckPortSec = onSwitch.stage(lflow.Egress, 5, "ls_out_check_port_sec")
	SwitchOutApplyPortSec = onSwitch.stage(lflow.Egress, 6, "ls_out_apply_port_sec")

	RouterInAdmission       = onRouter.stage(lflow.Ingress, 0, "lr_in_admission")
	RouterInLookupNeighbor  = onRouter.stage(lflow.Ingress, 1, "lr_in_lookup_neighbor")
	RouterInLearnNeighbor   = onRouter.stage(lflow.Ingress, 2, "lr_in_learn_neighbor")
	RouterInIPInput         = onRouter.stage(lflow.Ingress, 3, "lr_in_ip_input")
	RouterInUnSNAT          = onRouter.stage(lflow.Ingress, 4, "lr_in_unsnat")
	RouterInPostUnSNAT      = onRouter.stage(lflow.Ingress, 5, "lr_in_post_unsnat")
	RouterInDefrag          = onRouter.stage(lflow.Ingress, 6, "lr_in_defrag")
	RouterInLBAffinityCheck = onRouter.stage(lflow.Ingress, 7, "lr_in_lb_aff_check")
	RouterInDNAT            = onRouter.stage(lflow.Ingress, 8, "lr_in_dnat")
	RouterInLBAffinityLearn = onRouter.stage(lflow.Ingress, 9, "lr_in_lb_aff_learn")
	RouterInECMPStateful    = onRouter.stage(lflow.Ingress, 10, "lr_in_ecmp_stateful")
	RouterInIPRouting       = onRouter.stage(lflow.Ingress, 11, "lr_in_ip_routing")
	RouterInIPRoutingECMP   = onRouter.stage(lflow.Ingress, 12, "lr_in_ip_routing_ecmp")
	RouterInPolicy          = onRouter.stage(lflow.Ingress, 13, "lr_in_policy")
	RouterInPolicyECMP      = onRouter.stage(lflow.Ingress, 14, "lr_in_policy_ecmp")
	RouterInARPResolve      = onRouter.stage(lflow.Ingress, 15, "lr_in_arp_resolve")
	RouterInCheckPacketLen  = onRouter.stage(lflow.Ingress, 16, "lr_in_chk_pkt_len")
	RouterInLargerPackets   = onRouter.stage(lflow.Ingress, 17, "lr_in_larger_pkts")
	RouterInGatewayRedirect = onRouter.stage(lflow.Ingress, 18, "lr_in_gw_redirect")
	RouterInARPRequest      = onRouter.stage(lflow.Ingress, 19, "lr_in_arp_request")
	RouterInNDRAResponse    = onRouter.stage(lflow.Ingress, 20, "lr_in_nd_ra_response")
	RouterInReject          = onRouter.stage(lflow.Ingress, 21, "lr_in_reject")

	RouterOutUnDNAT     = onRouter.stage(lflow.Egress, 0, "lr_out_undnat")
	RouterOutPostUnDNAT = onRouter.stage(lflow.Egress, 1, "lr_out_post_undnat")
	RouterOutSNAT       = onRouter.stage(lflow.Egress, 2, "lr_out_snat")
	RouterOutPostSNAT   = onRouter.stage(lflow.Egress, 3, "lr_out_post_snat")
	RouterOutEgressLoop = onRouter.stage(lflow.Egress, 4, "lr_out_egr_loop")
	RouterOutDelivery   = onRouter.stage(lflow.Egress, 5, "lr_out_delivery")
)

// JumpTo returns the action that goes on at a stage.
func JumpTo(s Stage) lflow.Action { return lflow.NextTable(s.Pipeline, int(s.Table)) }
