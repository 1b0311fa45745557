//! Counts the interpreter's memory, so that a script is interrupted before an allocation fails.
//!
//! QuickJS has crashed where a small allocation failed, since it needs memory to report that. So past
//! the limit only large ones fail, and small ones go on until the interrupt has come.

#![expect(unsafe_code, reason = "QuickJS allocates through raw pointers")]

use std::{cell::Cell, ptr::null_mut, rc::Rc};

use rquickjs::allocator::{Allocator, RustAllocator};

const LARGE: usize = 64 << 10;
/// What small allocations may take beyond twice the limit, in an operation that ignores interrupts.
const RESERVE: usize = 32 << 20;

pub(super) struct CountingAllocator {
    used: usize,
    limit: usize,
    has_passed_the_limit: Rc<Cell<bool>>,
}

impl CountingAllocator {
    pub(super) fn new(limit: usize, has_passed_the_limit: Rc<Cell<bool>>) -> Self {
        Self {
            used: 0,
            limit,
            has_passed_the_limit,
        }
    }

    fn may_grow_by(&self, bytes: usize) -> bool {
        let wanted = self.used.saturating_add(bytes);
        if wanted <= self.limit {
            return true;
        }
        self.has_passed_the_limit.set(true);
        bytes < LARGE && wanted <= self.limit.saturating_mul(2).saturating_add(RESERVE)
    }

    /// # Safety
    ///
    /// `block` is null, or a live block of [`RustAllocator`].
    unsafe fn counted(&mut self, block: *mut u8) -> *mut u8 {
        if !block.is_null() {
            // SAFETY: The caller vouches for the block.
            self.used += unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: Every block is one of `RustAllocator`, which keeps the trait's promises, and null may always
// be given in place of one.
unsafe impl Allocator for CountingAllocator {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        if !self.may_grow_by(size) {
            return null_mut();
        }
        // SAFETY: The block has just been allocated.
        unsafe { self.counted(RustAllocator.alloc(size)) }
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        let bytes = count.checked_mul(size);
        if !bytes.is_some_and(|bytes| self.may_grow_by(bytes)) {
            return null_mut();
        }
        // SAFETY: The block has just been allocated.
        unsafe { self.counted(RustAllocator.calloc(count, size)) }
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: The trait's caller passes a live block of this allocator.
        unsafe {
            self.used -= RustAllocator::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        // SAFETY: The trait's caller passes a live block of this allocator, which stays if this fails.
        unsafe {
            let before = RustAllocator::usable_size(block);
            if size > before && !self.may_grow_by(size - before) {
                return null_mut();
            }
            let moved = self.counted(RustAllocator.realloc(block, size));
            if !moved.is_null() {
                self.used -= before;
            }
            moved
        }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: The trait's caller passes a live block of this allocator.
        unsafe { RustAllocator::usable_size(block) }
    }
}
