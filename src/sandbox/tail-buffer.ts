/** Retains the last `limitBytes` bytes of the appended chunks. */
export function createTailBuffer(limitBytes: number): { append(chunk: Buffer): void; getText(): string } {
  let chunks: Buffer[] = [];
  let bufferedBytes = 0;
  const getTail = () => Buffer.concat(chunks).subarray(-limitBytes);
  return {
    append(chunk) {
      chunks.push(chunk);
      bufferedBytes += chunk.length;
      if (bufferedBytes < 2 * limitBytes) return;
      chunks = [getTail()];
      bufferedBytes = limitBytes;
    },
    getText: () => getTail().toString(),
  };
}
