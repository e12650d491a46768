// Vite puts these inside the page's script, so that a page that has loaded needs nothing more from the network.

declare module "*?url&inline" {
  const dataUrl: string;
  export default dataUrl;
}

declare module "*?worker&inline" {
  const InlineWorker: new () => Worker;
  export default InlineWorker;
}
