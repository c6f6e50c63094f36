package packetin

import (
	"context"
	"encoding/binary"
	"log/slog"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// logPacket writes even a debug ACL at the level info: whoever set log wants to see it.
func (s *Service) logPacket(parameters []byte, c cause, frame []byte) error {
	l, pipeline := lflow.ParseLog(parameters)
	level, direction := slog.LevelInfo, "from-lport"
	if l.Severity == "alert" || l.Severity == "warning" {
		level = slog.LevelWarn
	}
	if pipeline == lflow.Egress.String() {
		direction = "to-lport"
	}
	attributes := []slog.Attr{
		slog.String("name", l.Name), slog.String("verdict", l.Verdict), slog.String("severity", l.Severity),
		slog.String("direction", direction),
		slog.String("eth_src", c.srcMAC.String()), slog.String("eth_dst", c.dstMAC.String()),
	}
	if c.src.IsValid() {
		attributes = append(attributes, slog.String("src", c.src.String()), slog.String("dst", c.dst.String()),
			slog.String("protocol", c.protocol.String()))
	}
	if of.Protocol(c.protocol).String() != "" && len(c.payload) >= 4 {
		attributes = append(attributes, slog.Int("src_port", int(binary.BigEndian.Uint16(c.payload))),
			slog.Int("dst_port", int(binary.BigEndian.Uint16(c.payload[2:]))))
	}
	s.Log.LogAttrs(context.Background(), level, "acl", attributes...)
	return s.stockLog.write(l, direction, c, frame)
}
