// Package enforcement finds out whether objects are in force on the hosts, at a cost
// that grows with what is wrong and not with the changes or the hosts.
//
// Each host keeps one bounded Report where the controller can read it: in its
// Chassis_Private row, or as a zone on its Node. northd keeps one in NB_Global. A
// Reporter writes it only when it changes.
//
// A host that is down cannot say so. So each host's witness exchanges datagrams with the
// next hosts, and reports those that are silent. That is only a suspicion, as a firewall
// may be the cause: the Monitor beside the controller then puts a roll call to the host
// through the database, and believes only the lack of an answer.
//
// The Monitor posts what it finds on a Board, from which the controller's rules make conditions.
package enforcement
