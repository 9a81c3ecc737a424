#include "textflag.h"

// func foldBlocks(blocks *byte, size uint, mask *byte, powers *uint64) uint32
TEXT ·foldBlocks(SB), NOSPLIT, $0-36
	MOVQ  blocks+0(FP), SI
	MOVQ  size+8(FP), CX
	MOVQ  mask+16(FP), AX
	MOVQ  powers+24(FP), DI
	MOVOU (SI), X1
	MOVOU (AX), X2
	PAND  X2, X1
	PXOR  X0, X0 // the sum
	XORL  BX, BX // the position of the block in X1
	JMP   multiply

load:
	MOVOU (SI)(BX*1), X1

multiply:
	MOVOU     (DI)(BX*1), X2
	MOVO      X1, X3
	PCLMULQDQ $0x00, X2, X1
	PCLMULQDQ $0x11, X2, X3
	PXOR      X1, X3
	PXOR      X3, X0
	ADDQ      $16, BX
	CMPQ      BX, CX
	JB        load

	// Divide by x⁶⁴, having added the multiple of the polynomial that clears the low word.
	MOVQ      $0xb4e5b025f7011641, AX // the polynomial's inverse, modulo x⁶⁴
	MOVQ      AX, X1
	MOVQ      $0x1db710641, AX        // the polynomial
	MOVQ      AX, X2
	PCLMULQDQ $0x00, X0, X1
	PCLMULQDQ $0x00, X2, X1
	PXOR      X1, X0
	PSRLO     $8, X0
	MOVL      X0, ret+32(FP)
	RET
