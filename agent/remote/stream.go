package remote

import (
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// An answer is frames, each after its length. The first opens the seal, and each other is a kind and its bytes, sealed.
type frameKind byte

const (
	frameOutput frameKind = iota + 1
	frameError
	// frameExit has the exit status, and is the last.
	frameExit
	// frameIdle keeps load balancers from ending a quiet answer.
	frameIdle
)

const (
	largestChunk = 32 << 10
	sealName     = "kiln remote 1"
	// stallPatience is how long a client may leave its answer unread.
	stallPatience = 5 * time.Minute
)

var errCutShort = errors.New("the connection to the cluster ended before the command did")

func keyKind() hpke.KEM { return hpke.DHKEM(ecdh.X25519()) }

// An answer is safe for concurrent use.
type answer struct {
	mu     sync.Mutex
	w      http.ResponseWriter
	sender *hpke.Sender
	opener []byte
}

func newAnswer(w http.ResponseWriter, key []byte) (*answer, error) {
	public, err := keyKind().NewPublicKey(key)
	if err != nil {
		return nil, fmt.Errorf("the request's key: %w", err)
	}
	opener, sender, err := hpke.NewSender(public, hpke.HKDFSHA256(), hpke.AES128GCM(), []byte(sealName))
	return &answer{w: w, sender: sender, opener: opener}, err
}

func (a *answer) begin() error {
	a.w.Header().Set("Content-Type", "application/octet-stream")
	return a.writeFrame(a.opener)
}

func (a *answer) send(kind frameKind, content []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	sealed, err := a.sender.Seal(nil, append([]byte{byte(kind)}, content...))
	if err != nil {
		return err
	}
	return a.writeFrame(sealed)
}

func (a *answer) writeFrame(content []byte) error {
	_, err := flushed{a.w}.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(content))), content...))
	return err
}

// flushed sends each write at once, and gives up on a client that does not read.
type flushed struct{ w http.ResponseWriter }

func (f flushed) Write(content []byte) (int, error) {
	control := http.NewResponseController(f.w)
	_ = control.SetWriteDeadline(time.Now().Add(stallPatience))
	written, err := f.w.Write(content)
	if err != nil {
		return written, err
	}
	return written, control.Flush()
}

// A channel is a command's output, or its errors.
type channel struct {
	answer *answer
	kind   frameKind
}

func (c channel) Write(content []byte) (written int, _ error) {
	for chunk := range slices.Chunk(content, largestChunk) {
		err := c.answer.send(c.kind, chunk)
		if err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// ExitStatus is the error of a command that has run and failed. The command has said why.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func readAnswer(from io.Reader, key hpke.PrivateKey, stdout, stderr io.Writer) error {
	opener, err := readFrame(from)
	if err != nil {
		return err
	}
	recipient, err := hpke.NewRecipient(opener, key, hpke.HKDFSHA256(), hpke.AES128GCM(), []byte(sealName))
	if err != nil {
		return fmt.Errorf("the answer is not kiln's: %w", err)
	}
	for {
		sealed, err := readFrame(from)
		if err != nil {
			return err
		}
		frame, err := recipient.Open(nil, sealed)
		if err != nil || len(frame) == 0 {
			return errors.New("the answer was changed on its way")
		}
		kind, content := frameKind(frame[0]), frame[1:]
		switch {
		case kind == frameOutput:
			_, err = stdout.Write(content)
		case kind == frameError:
			_, err = stderr.Write(content)
		case kind == frameExit && len(content) == 1 && content[0] == 0:
			return nil
		case kind == frameExit && len(content) == 1:
			return ExitStatus(content[0])
		}
		if err != nil {
			return err
		}
	}
}

func readFrame(from io.Reader) ([]byte, error) {
	var size uint16
	err := binary.Read(from, binary.BigEndian, &size)
	if err != nil {
		return nil, errCutShort
	}
	frame := make([]byte, size)
	_, err = io.ReadFull(from, frame)
	if err != nil {
		return nil, errCutShort
	}
	return frame, nil
}
