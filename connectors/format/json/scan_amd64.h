// What follow_amd64.s and template_amd64.s share. The macros may change AX, CX, R8 and Y0 to Y3.

#define VALUE    R10 // where a value starts
#define AFTER    DI  // where it ends
#define LIMIT    R9  // the end of data
#define TAKEN    R11
#define VECTOR   R12
#define FIELD    R13

#define QUOTES      Y8
#define BACKSLASHES Y9
#define SPACES      Y10

DATA stopBytes<>+0(SB)/4, $0x00205c22 // quote, backslash, space
GLOBL stopBytes<>(SB), RODATA|NOPTR, $4

#define TWICE(name, word) \
	DATA name<>+0(SB)/8, $word; \
	DATA name<>+8(SB)/8, $word; \
	GLOBL name<>(SB), RODATA|NOPTR, $16

TWICE(zeroDigits, 0x3030303030303030)
TWICE(pastNine, 0x7676767676767676)     // added to 10 or more, sets the high bit
TWICE(byTen, 0x010a010a010a010a)
TWICE(byHundred, 0x0001006400010064)
TWICE(byTenThousand, 0x0001271000012710)

// The 16 bytes from offset n are a shuffle that moves n bytes to the end, after zeros.
DATA alignRight<>+0(SB)/8, $0x8080808080808080
DATA alignRight<>+8(SB)/8, $0x8080808080808080
DATA alignRight<>+16(SB)/8, $0x0706050403020100
DATA alignRight<>+24(SB)/8, $0x0f0e0d0c0b0a0908
GLOBL alignRight<>(SB), RODATA|NOPTR, $32

// LOAD_STOPS goes before FIND_STOP.
#define LOAD_STOPS \
	VPBROADCASTB stopBytes<>+0(SB), QUOTES; \
	VPBROADCASTB stopBytes<>+1(SB), BACKSLASHES; \
	VPBROADCASTB stopBytes<>+2(SB), SPACES

// FIND_STOP moves AFTER to the next byte that a plain string cannot have, unless it runs off the end.
// As signed bytes, control characters and those past ASCII are both below a space.
#define FIND_STOP(offEnd) \
search: \
	VMOVDQU   (AFTER), Y0; \
	VPCMPEQB  Y0, QUOTES, Y1; \
	VPCMPEQB  Y0, BACKSLASHES, Y2; \
	VPCMPGTB  Y0, SPACES, Y3; \
	VPOR      Y1, Y2, Y1; \
	VPOR      Y1, Y3, Y1; \
	VPMOVMSKB Y1, AX; \
	TZCNTL    AX, AX; \
	JCC       found; \
	ADDQ      $32, AFTER; \
	CMPQ      AFTER, LIMIT; \
	JB        search; \
	JMP       offEnd; \
found: \
	ADDQ      AX, AFTER

// COUNT_DIGITS sets CX to the number of digits at AFTER, up to 16, and X0 to their values.
#define COUNT_DIGITS \
	VMOVDQU   (AFTER), X0; \
	VPSUBB    zeroDigits<>(SB), X0, X0; \
	VPADDUSB  pastNine<>(SB), X0, X1; \
	VPMOVMSKB X1, CX; \
	ORL       $0x10000, CX; \
	TZCNTL    CX, CX

// JOIN_DIGITS follows COUNT_DIGITS, and sets AX to the number. Each step joins neighbours: into
// numbers of two digits, of four, and of eight.
#define JOIN_DIGITS \
	LEAQ       alignRight<>(SB), AX; \
	VPSHUFB    (AX)(CX*1), X0, X0; \
	VPMADDUBSW byTen<>(SB), X0, X0; \
	VPMADDWD   byHundred<>(SB), X0, X0; \
	VPACKUSDW  X0, X0, X0; \
	VPMADDWD   byTenThousand<>(SB), X0, X0; \
	VMOVQ      X0, CX; \
	MOVL       CX, AX; \
	SHRQ       $32, CX; \
	IMULQ      $100000000, AX; \
	ADDQ       CX, AX

// A slice is a pointer, a length and a capacity. Only lengths are changed here.
#define LEN 8
#define CAP 16

// APPEND_STRING adds the string from VALUE to AFTER, less its quotes, to VECTOR. The copy may write
// 32 bytes past the value. Go grows a vector that lacks the room.
#define APPEND_STRING(full) \
	MOVQ (vector_Data+LEN)(VECTOR), AX; \
	LEAQ -2(AX)(AFTER*1), CX; \
	SUBQ VALUE, CX; \
	LEAQ 32(CX), R8; \
	CMPQ R8, (vector_Data+CAP)(VECTOR); \
	JA   full; \
	MOVQ (vector_Offsets+LEN)(VECTOR), R8; \
	CMPQ R8, (vector_Offsets+CAP)(VECTOR); \
	JAE  full; \
	SHLQ $2, R8; \
	ADDQ vector_Offsets(VECTOR), R8; \
	MOVL CX, (R8); \
	INCQ (vector_Offsets+LEN)(VECTOR); \
	MOVQ CX, (vector_Data+LEN)(VECTOR); \
	MOVQ vector_Data(VECTOR), R8; \
copy: \
	VMOVDQU 1(VALUE), Y0; \
	VMOVDQU Y0, (R8)(AX*1); \
	ADDQ    $32, VALUE; \
	ADDQ    $32, AX; \
	CMPQ    AX, CX; \
	JB      copy

// APPEND_WORD adds AX to VECTOR.
#define APPEND_WORD(full) \
	MOVQ (vector_Words+LEN)(VECTOR), CX; \
	CMPQ CX, (vector_Words+CAP)(VECTOR); \
	JAE  full; \
	MOVQ vector_Words(VECTOR), R8; \
	MOVQ AX, (R8)(CX*8); \
	INCQ (vector_Words+LEN)(VECTOR)
