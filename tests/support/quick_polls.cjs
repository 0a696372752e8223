// Preloaded into the CDK CLI, which waits five seconds between two looks at a stack or a change set.
// The emulator is usually done in less than one, and the CLI has no setting for this.
if (process.argv[1]?.endsWith("/cdk")) {
  const original = globalThis.setTimeout;
  globalThis.setTimeout = Object.defineProperties(
    (callback, delay, ...rest) => original(callback, delay === 5000 ? 250 : delay, ...rest),
    Object.getOwnPropertyDescriptors(original),
  );
}
