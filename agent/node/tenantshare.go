package node

import (
	"maps"
	"time"

	"kiln/agent/node/flows"
	"kiln/ovsdb/vswitch"
)

// reserveShare is the percent of the conntrack table that a tenant's ports have beside what they share. It is
// split evenly, so that a flood towards one port leaves room for the others.
const reserveShare = 5

// poolShare is what they share. It is more than one port may have, for the same reason.
const poolShare = 25

// A departure is the zone of a tenant's port that has gone.
// Its connections have left entries in other zones too, so they count for a while.
type departure struct {
	tenant string
	until  time.Time
}

const departureLife = 2 * time.Minute

// divide returns limits for a tenant's ports that add up to its part of a table, whatever happens before the next count.
// Half of the room goes to the ports that use most, so a busy port among idle ones soon has as much as one alone.
func divide(size uint32, zones []uint16, present map[uint16]vswitch.ZoneUse, left uint64) map[uint16]uint32 {
	ports, most := uint64(len(zones)), uint64(size)*poolShare/100
	reserve := max(1, uint64(size)*reserveShare/100/ports)
	borrowedBy := func(zone uint16) uint64 { return max(uint64(present[zone].Count), reserve) - reserve }
	var borrowed uint64
	for _, zone := range zones {
		borrowed += borrowedBy(zone)
	}
	most -= min(left, most)
	room := most - min(borrowed, most)
	limits := map[uint16]uint32{}
	for _, zone := range zones {
		more := room / ports
		if borrowed > 0 {
			more = room/2/ports + room/2*borrowedBy(zone)/borrowed
		}
		// What was taken under earlier limits is not renewed.
		own := borrowedBy(zone) * most / max(most, borrowed, 1)
		limits[zone] = uint32(min(uint64(size)*flows.PortShare/100, reserve+own+more))
	}
	return limits
}

// tenantShares needs the limiter's lock.
func (z *zoneLimiter) tenantShares(size uint32, present map[uint16]vswitch.ZoneUse) map[uint16]uint32 {
	tenants := map[string][]uint16{}
	for zone, wanted := range z.wanted {
		if wanted.Tenant != "" {
			tenants[wanted.Tenant] = append(tenants[wanted.Tenant], zone)
		}
	}
	shares := map[uint16]uint32{}
	left := map[string]uint64{}
	for zone, d := range z.departed {
		left[d.tenant] += uint64(present[zone].Count)
	}
	for tenant, zones := range tenants {
		maps.Copy(shares, divide(size, zones, present, left[tenant]))
	}
	return shares
}
